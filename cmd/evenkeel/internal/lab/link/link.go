// Package link emulates a path between two anonymous network namespaces, with a
// TUN device in each, and a forwarder that delays, drops and rate-limits IP
// packets. The kernel's own TCP and UDP cross it. Nothing outlives the process.
//
// It needs Linux, /dev/net/tun and the right to make namespaces. [Check] says
// what is missing, and [RerunInUserNamespace] gets that right without root.
package link

import (
	"context"
	"errors"
	"math"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// ErrUnavailable is wrapped by errors that mean this machine cannot emulate a link.
var ErrUnavailable = errors.New("the emulated link is unavailable")

// Config describes the link. Each direction is shaped on its own.
type Config struct {
	// Delay is one way: half the RTT.
	Delay time.Duration
	// Loss is the chance that a packet is dropped.
	Loss float64
	// Seed fixes which packets, by their order, are dropped.
	Seed uint64
	// Rate is in bits of IP a second. Zero is no cap.
	Rate float64
	// Queue is the longest wait behind Rate before packets are dropped. Zero
	// is 50 ms.
	Queue time.Duration
	// Congestion is TCP's congestion control at both ends. Empty is the system's.
	Congestion string
}

// A Link is two hosts and the emulated path between them.
type Link struct {
	A, B *Host

	config     Config
	loss       atomic.Uint64 // It holds the bits of a float64.
	blackhole  atomic.Bool
	forwarding sync.WaitGroup
}

// A Host is a namespace with a loopback device and a route to the other host.
type Host struct {
	Addr netip.Addr
	// These count the packets that this host sent: all of them, those dropped by
	// loss or the blackhole, those dropped by a full queue, and those that the
	// forwarder delivered too late, which is the emulator's own error.
	Sent, Lost, Overflowed, Late atomic.Int64

	namespace, tun, timer *os.File
}

// New makes both hosts and starts forwarding.
func New(config Config) (*Link, error) {
	if config.Queue == 0 {
		config.Queue = 50 * time.Millisecond
	}
	l := &Link{ // The addresses are reserved for documentation (RFC 5737).
		A:      &Host{Addr: netip.AddrFrom4([4]byte{192, 0, 2, 1})},
		B:      &Host{Addr: netip.AddrFrom4([4]byte{192, 0, 2, 2})},
		config: config,
	}
	l.SetLoss(config.Loss)
	if err := l.open(); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Check returns nil if this process can make a link. Otherwise its error says
// what is missing and how to get it.
func Check() error {
	l, err := New(Config{})
	if err == nil {
		l.Close()
	}
	return err
}

// SetLoss changes the loss of both directions.
func (l *Link) SetLoss(p float64) { l.loss.Store(math.Float64bits(p)) }

// Blackhole drops every packet that is sent while it is on.
func (l *Link) Blackhole(on bool) { l.blackhole.Store(on) }

// Close stops the link. Each namespace vanishes with its last socket.
func (l *Link) Close() {
	for _, h := range []*Host{l.A, l.B} {
		for _, f := range []*os.File{h.tun, h.timer, h.namespace} {
			f.Close() // Close is safe on a nil file.
		}
	}
	l.forwarding.Wait()
}

// DialContext dials from the host. It takes only a literal ip:port, because a
// resolver would run outside the host.
func (h *Host) DialContext(ctx context.Context, network, addr string) (conn net.Conn, err error) {
	if _, err := netip.ParseAddrPort(addr); err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	err = h.Do(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, addr)
		return err
	})
	return conn, err
}

// Listen opens a TCP listener on the host's address. Port 0 picks one.
func (h *Host) Listen(port uint16) (ln net.Listener, err error) {
	err = h.Do(func() (err error) {
		ln, err = net.Listen("tcp4", netip.AddrPortFrom(h.Addr, port).String())
		return err
	})
	return ln, err
}

// ListenUDP opens a UDP socket on the host's address. Port 0 picks one.
func (h *Host) ListenUDP(port uint16) (conn *net.UDPConn, err error) {
	err = h.Do(func() (err error) {
		conn, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(h.Addr, port)))
		return err
	})
	return conn, err
}
