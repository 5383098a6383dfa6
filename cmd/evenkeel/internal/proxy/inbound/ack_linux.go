package inbound

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// acknowledge sends the ACK that the kernel is holding back for the reply, and
// has it send the next ones at once, until the reply.
func (s *socket) acknowledge() {
	conn, ok := s.Conn.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := conn.SyscallConn(); err == nil {
		// It fails if the socket is closed or is not TCP, and then nobody waits for an ACK.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	}
}
