package cli

import (
	"os"
	"runtime/debug"

	"k8s.io/klog/v2"
)

// softMemoryLimit has the collector work harder before a large snapshot takes
// twice the memory that it needs.
const softMemoryLimit = 1536 << 20

// SetUpProcess changes what is global to the process, and so is left out of Run.
func SetUpProcess() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	// The scheduler's log is of no use here, and has cluster text in it.
	klog.SetLogger(klog.Logger{})
}
