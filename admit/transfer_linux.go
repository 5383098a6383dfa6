package admit

import (
	"syscall"
	"unsafe"
)

// These calls never block, and so need not be told to the scheduler. Telling it
// would wake its monitor thread, which then takes a processor that was briefly idle
// fifty more times before it rests (lab scenario proxy-cost).

func writeByte(fd uintptr) error { return transferByte(syscall.SYS_WRITE, fd) }
func readByte(fd uintptr) error  { return transferByte(syscall.SYS_READ, fd) }

func transferByte(call, fd uintptr) error {
	var b byte
	if _, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(&b)), 1); errno != 0 {
		return errno
	}
	return nil
}
