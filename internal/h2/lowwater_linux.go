package h2

import (
	"fmt"
	"net"
	"sync"

	"golang.org/x/sys/unix"

	"evenkeel.example/evenkeel/internal/sock"
)

// lowWaterSetter returns a function that sets SO_RCVLOWAT, if the socket is ours.
func lowWaterSetter(link net.Conn) func(int) {
	socket, ok := link.(*sock.Conn)
	if !ok || !loweringWakes() {
		return nil
	}
	if _, tcp := socket.NetConn().(*net.TCPConn); !tcp {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil
	}
	return func(bytes int) {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, bytes) })
	}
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
