package child

import (
	"fmt"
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

// Memory is the bytes that the process has resident, less the pages of files,
// such as its program's, which the kernel can take back.
func (p *Process) Memory() (int64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.Pid()))
	if err != nil {
		return 0, err
	}
	var size, resident, ofFiles int64
	_, err = fmt.Sscan(string(text), &size, &resident, &ofFiles)
	return (resident - ofFiles) * int64(os.Getpagesize()), err
}

// AllowDescriptors lets this process, and the programs that it starts from now
// on, each open so many files.
func AllowDescriptors(n uint64) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	if limit.Max < n {
		return fmt.Errorf("a process may open %d files, and needs %d; raise that with ulimit -n", limit.Max, n)
	}
	// Go has raised its own limit already, but hands that down only after this call.
	limit.Cur = max(limit.Cur, n)
	return os.NewSyscallError("setrlimit", syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
}
