package dial

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"evenkeel.example/evenkeel/internal/sock"
)

// An idle conn is probed after 15 s and given up 15 s later: sooner than NATs
// forget it, and later than a path takes to heal from a routing change.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3}

// userTimeout gives unacknowledged data as long as keep-alive gives silence.
const userTimeout = 30 * time.Second

// HasControl reports whether d, which may be nil, has a hook that can refuse an address.
func HasControl(d *net.Dialer) bool { return d != nil && (d.Control != nil || d.ControlContext != nil) }

// LocalIP is the one address that d's conns come from, or else the zero value.
func LocalIP(d *net.Dialer) netip.Addr {
	local, _ := d.LocalAddr.(*net.TCPAddr)
	if ip := local.AddrPort().Addr().Unmap(); !ip.IsUnspecified() {
		return ip
	}
	return netip.Addr{}
}

// refusal marks the error of a Control hook on its way through package net.
type refusal struct{ error }

// control runs the hook that package net would.
func (d *Dialer) control(ctx context.Context, network, addr string, c syscall.RawConn) (err error) {
	if d.Net.ControlContext != nil {
		err = d.Net.ControlContext(ctx, network, addr, c)
	} else if d.Net.Control != nil {
		err = d.Net.Control(network, addr, c)
	}
	if err != nil {
		return refusal{err}
	}
	return nil
}

// unmark reports whether err comes from a Control hook, and puts the hook's own
// error back in its place.
func unmark(err error) (refused bool) {
	for ; err != nil; err = errors.Unwrap(err) {
		if op, ok := err.(*net.OpError); ok {
			if r, ok := op.Err.(refusal); ok {
				op.Err = r.error
				return true
			}
		}
	}
	return false
}

func (s *setup) dialTCP(ctx context.Context, network, addr string) (net.Conn, error) {
	dialer := s.Net
	if dialer.Deadline.IsZero() || !s.Deadline.IsZero() && s.Deadline.Before(dialer.Deadline) {
		dialer.Deadline = s.Deadline
	}
	if dialer.KeepAlive == 0 && dialer.KeepAliveConfig == (net.KeepAliveConfig{}) {
		dialer.KeepAliveConfig = keepAlive
	}
	guarded := HasControl(&dialer)
	if guarded {
		dialer.ControlContext = s.control
	}
	c, err := dialer.DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	// A user timeout would overrule one that a hook has set, and the user's own
	// keep-alive: after 30 s of quiet, one lost probe would end the conn.
	ownProbes := s.Net.KeepAlive > 0 || s.Net.KeepAliveConfig.Enable
	s.UserTimeout = !ownProbes && (!guarded || !sock.HasUserTimeout(c))
	if s.UserTimeout {
		sock.SetUserTimeout(c, userTimeout)
	}
	return c, nil
}

// listenUDP opens the socket of a QUIC conn to remote. A socket for each conn lets
// routers and servers' cores spread the conns, and leaves nothing behind the last.
// It is not connected, so a Control hook is shown remote in place of the local address.
func (d *Dialer) listenUDP(ctx context.Context, remote netip.AddrPort) (*net.UDPConn, error) {
	network, local := "udp6", new(net.UDPAddr)
	if remote.Addr().Unmap().Is4() {
		network = "udp4"
	}
	if ip := LocalIP(&d.Net); ip.IsValid() {
		local.IP, local.Zone = ip.AsSlice(), ip.Zone()
	}
	config := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		return d.control(ctx, network, netip.AddrPortFrom(remote.Addr().Unmap(), remote.Port()).String(), c)
	}}
	socket, err := config.ListenPacket(ctx, network, local.String())
	if err != nil {
		return nil, err
	}
	return socket.(*net.UDPConn), nil
}
