package child

import (
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Pins reports whether this OS holds a process to its [Place.Cores]. Elsewhere
// only the number of threads that run Go code is held.
const Pins = true

// Cores lists the cores that this process may use.
var Cores = sync.OnceValue(func() []int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return firstCores(runtime.NumCPU())
	}
	var cores []int
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores
})

// prepare confines the calling thread, which is about to start cmd.
func prepare(cmd *exec.Cmd, cores []int) error {
	// SIGTERM, not SIGKILL, so that a program with workers takes them along.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if len(cores) == 0 {
		return nil
	}
	var set unix.CPUSet
	for _, core := range cores {
		set.Set(core)
	}
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(0, &set))
}

func kill(p *os.Process) { _ = unix.Kill(-p.Pid, unix.SIGKILL) }

// CPU is the processor time that the process has used, without its children.
func (p *Process) CPU() (time.Duration, error) {
	const schedulerClock = 2 // The id is built as by clock_getcpuclockid(3).
	var used unix.Timespec
	err := unix.ClockGettime(int32(^p.Pid()<<3|schedulerClock), &used)
	return time.Duration(used.Nano()), os.NewSyscallError("clock_gettime", err)
}
