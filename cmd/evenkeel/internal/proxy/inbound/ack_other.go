//go:build !linux

package inbound

// acknowledge does nothing, since only Linux can be told to send an ACK now.
func (*socket) acknowledge() {}
