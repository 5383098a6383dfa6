package dial

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"evenkeel.example/evenkeel/internal/exchange"
)

const alpnHTTP3 = "h3"

// dialQUIC sets up a conn to an alternative, which must prove to be the origin.
// No request waits for it, so it fires no hook.
func (s *setup) dialQUIC(ctx context.Context) error {
	addr := s.Addr
	if !addr.IsValid() {
		var err error
		if addr, err = netip.ParseAddrPort(s.Target()); err != nil {
			return &net.OpError{Op: "dial", Net: "udp", Err: err}
		}
	}
	if s.TLSHandshakeTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.TLSHandshakeTimeout)
		defer cancel()
	}
	if s.Net.Timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.Net.Timeout)
		defer cancel()
	}
	socket, err := s.listenUDP(ctx, addr)
	if err != nil {
		return err
	}
	link, err := s.DialQUIC(ctx, socket, addr, s.configFor(s.Authority, s.Authority, []string{alpnHTTP3}))
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return errHandshakeTimeout
		}
		return err
	}
	s.QUIC, s.Link.TLS, s.Protocol = link, new(link.TLS()), exchange.HTTP3
	s.resumed = s.Link.TLS.DidResume
	return nil
}
