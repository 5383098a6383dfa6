package child

import (
	"time"

	"golang.org/x/sys/windows"
)

// OwnCPU is the processor time, user and system, that this process has used.
func OwnCPU() time.Duration {
	var created, exited, kernel, user windows.Filetime
	// It fails only on a bad handle.
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &kernel, &user)
	span := func(t windows.Filetime) time.Duration {
		return (time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)) * 100
	}
	return span(kernel) + span(user)
}
