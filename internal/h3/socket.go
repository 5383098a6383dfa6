package h3

import (
	"errors"
	"net"
	"sync/atomic"
	"syscall"
)

// Quiet wraps a socket so that quic-go takes the buffers that the system allows,
// and does not write to the program's log about those that it does not.
func Quiet(socket *net.UDPConn) net.PacketConn { return &quietSocket{UDPConn: socket} }

// quietSocket withholds its descriptor, by which quic-go would check the sizes,
// until the second of them has been set.
type quietSocket struct {
	*net.UDPConn
	sized atomic.Bool
}

func (s *quietSocket) SetReadBuffer(size int) error {
	setBuffer(s.UDPConn.SetReadBuffer, size)
	return nil
}

func (s *quietSocket) SetWriteBuffer(size int) error {
	setBuffer(s.UDPConn.SetWriteBuffer, size)
	s.sized.Store(true)
	return nil
}

// setBuffer backs off where too great a size is refused, not clipped as on Linux.
func setBuffer(set func(int) error, size int) {
	for size > 64<<10 && set(size) != nil {
		size /= 2
	}
}

func (s *quietSocket) SyscallConn() (syscall.RawConn, error) {
	if !s.sized.Load() {
		return nil, errors.ErrUnsupported
	}
	return s.UDPConn.SyscallConn()
}
