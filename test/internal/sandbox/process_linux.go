package sandbox

import "syscall"

// childAttributes keeps Ctrl-C from a child, so that the sandbox stops in order,
// and has the kernel end the child if the sandbox is itself killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
