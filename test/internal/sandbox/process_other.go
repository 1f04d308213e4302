//go:build !linux

package sandbox

import "syscall"

// childAttributes leaves a child in our process group: with no way to tie its
// life to ours, Ctrl-C has to reach it directly.
func childAttributes() *syscall.SysProcAttr { return nil }
