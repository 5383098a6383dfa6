//go:build unix

package admit

import (
	"runtime"
	"syscall"
	"time"
)

// cpuTime is the CPU time that the process has used, for each of the scheduler's
// processors. It keeps up with the clock only while all of them are at work.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a bad argument.
	return time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) / time.Duration(runtime.GOMAXPROCS(0))
}
