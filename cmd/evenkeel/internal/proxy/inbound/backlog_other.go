//go:build !unix

package inbound

import "net"

// closeAndTakeBacklog only closes the listener, since only Unix can accept without waiting.
func closeAndTakeBacklog(socket net.Listener) []net.Conn {
	socket.Close()
	return nil
}
