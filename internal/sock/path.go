package sock

import (
	"net"
	"syscall"
	"time"
)

// Path is what the kernel knows of a TCP conn. Its counts only grow, and wrap.
type Path struct {
	// RTT is the least round-trip time seen.
	RTT time.Duration
	// Sent and Received count packets with data.
	Sent, Received uint32
	// Resent counts packets sent again, and Needless those of them that the
	// peer turned out to have had.
	Resent, Needless uint32
	// Disordered counts packets that came after a gap.
	Disordered uint32
	// Timeouts is how often in a row the oldest packet has gone unacknowledged.
	Timeouts int
	// HeldBack is true while data waits because the peer's window is shut.
	HeldBack bool
}

// PathOf asks the kernel about c. It fails where the system does not tell, and
// for a conn that is not TCP or hides its descriptor. A simulated conn answers for itself.
func PathOf(c net.Conn) (p Path, ok bool) {
	if simulated, is := c.(interface{ Path() Path }); is {
		return simulated.Path(), true
	}
	control(c, func(fd uintptr) { p, ok = pathOf(fd) })
	return p, ok
}

// SetUserTimeout makes the kernel give up on data that stays unacknowledged for
// d, where it can. Zero restores the system's limit.
func SetUserTimeout(c net.Conn, d time.Duration) {
	control(c, func(fd uintptr) { setUserTimeout(fd, d) })
}

// HasUserTimeout reports whether c has such a limit.
func HasUserTimeout(c net.Conn) (has bool) {
	control(c, func(fd uintptr) { has = hasUserTimeout(fd) })
	return has
}

func control(c net.Conn, f func(fd uintptr)) {
	const maxLayers = 4 // A user's wrapper might return itself.
	for range maxLayers {
		switch layer := c.(type) {
		case interface{ NetConn() net.Conn }:
			c = layer.NetConn()
		case syscall.Conn:
			if raw, err := layer.SyscallConn(); err == nil {
				_ = raw.Control(f) // A closed conn has nothing to tell.
			}
			return
		default:
			return
		}
	}
}
