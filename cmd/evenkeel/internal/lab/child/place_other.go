//go:build !linux

package child

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// Pins reports whether this OS holds a process to its [Place.Cores]. Here only
// the number of threads that run Go code is held.
const Pins = false

// Cores lists the cores that this process may use.
func Cores() []int { return firstCores(runtime.NumCPU()) }

func prepare(*exec.Cmd, []int) error { return nil }

func kill(p *os.Process) { _ = p.Kill() }

// CPU is the processor time that the process has used. It needs Linux.
func (p *Process) CPU() (time.Duration, error) { return 0, errors.ErrUnsupported }

// Memory is the bytes that the process has resident. It needs Linux.
func (p *Process) Memory() (int64, error) { return 0, errors.ErrUnsupported }

// AllowDescriptors raises the limit on open files. It needs Linux.
func AllowDescriptors(uint64) error { return errors.ErrUnsupported }
