//go:build unix

package inbound

import (
	"net"
	"os"
	"syscall"
)

// maxBacklog ends the taking of connections that come as fast as they are taken.
// It is far above the backlog that kernels allow by default.
const maxBacklog = 1 << 16

// closeAndTakeBacklog closes a listener, and returns the connections that the kernel
// had completed for it. A plain close would reset them, with the requests that they hold.
func closeAndTakeBacklog(socket net.Listener) (conns []net.Conn) {
	spare := duplicate(socket)
	socket.Close()
	if spare == nil {
		return nil
	}
	descriptors := acceptQueued(spare)
	spare.Close() // This comes first, since whatever is queued until then is lost.
	for _, descriptor := range descriptors {
		file := os.NewFile(uintptr(descriptor), "")
		conn, err := net.FileConn(file)
		file.Close()
		switch {
		case err != nil:
		case conn.RemoteAddr() == nil: // The caller has reset it, and cannot be named any more.
			conn.Close()
		default:
			conns = append(conns, conn)
		}
	}
	return conns
}

// duplicate returns nil if the listener has no descriptor, or the process none to spare.
func duplicate(socket net.Listener) *os.File {
	kernels, ok := socket.(interface{ File() (*os.File, error) })
	if !ok {
		return nil
	}
	file, _ := kernels.File()
	return file
}

// acceptQueued never waits, since package net has made the socket non-blocking.
func acceptQueued(listener *os.File) (descriptors []int) {
	raw, err := listener.SyscallConn()
	if err != nil {
		return nil
	}
	_ = raw.Control(func(fd uintptr) { // It fails only if the file is closed.
		for range maxBacklog {
			descriptor, _, err := syscall.Accept(int(fd))
			switch err {
			case nil:
				descriptors = append(descriptors, descriptor)
			case syscall.EINTR, syscall.ECONNABORTED:
			default:
				return
			}
		}
	})
	return descriptors
}
