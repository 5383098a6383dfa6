package sock

import (
	"fmt"
	"net"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// LowWaterSetter returns a function that has Read wait until so many bytes have
// come, or the conn has ended. Read may still give fewer. The function never blocks,
// its calls must not overlap, and a lower mark holds for a Read that already waits.
// It is nil where no mark can be set.
func (c *Conn) LowWaterSetter() func(bytes int) {
	if _, tcp := c.stream.(*net.TCPConn); !tcp || !loweringWakes() {
		return nil
	}
	return c.setLowWater
}

// These system calls are raw because an ordinary one wakes the runtime's monitor
// thread, which then polls for a millisecond or two.

func (c *Conn) setLowWater(bytes int) {
	c.marked.Store(bytes > 1)
	_ = c.raw.Control(func(fd uintptr) { // A closed socket needs no mark.
		mark := int32(bytes)
		_, _, _ = unix.RawSyscall6(unix.SYS_SETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, uintptr(unsafe.Pointer(&mark)), unsafe.Sizeof(mark), 0)
	})
}

// belowMark reports whether the socket is sound, and has fewer bytes than its mark.
func belowMark(fd uintptr) bool {
	poll := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	var noWait unix.Timespec
	ready, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return errno == 0 && ready == 0
}

// loweringWakes reports whether lowering the mark wakes the reader for bytes that
// have already come, as it does from Linux 4.18 on.
var loweringWakes = sync.OnceValue(func() bool {
	var name unix.Utsname
	if unix.Uname(&name) != nil {
		return false
	}
	var major, minor int
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return major > 4 || major == 4 && minor >= 18
})
