package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"evenkeel.example/evenkeel/internal/altsvc"
)

// checkHTTP3 sends one GET to the alternative that the server advertises, if any.
func (p *prober) checkHTTP3(ctx context.Context) {
	offer, wellFormed := altsvc.Parse(p.altSvc)
	if len(p.altSvc) > 0 && !wellFormed {
		p.note("The Alt-Svc header is malformed or huge, so HTTP/3 was not tried.")
	}
	if offer.Port == "" {
		return
	}
	h := &HTTP3{Peer: p.sanitize(net.JoinHostPort(cmp.Or(offer.Host, p.url.Hostname()), offer.Port))}
	p.report.HTTP3 = h
	err := p.tryHTTP3(ctx, offer, h)
	switch tcp := p.report.Cold.Status; {
	case err != nil:
		h.Error = err.Error()
	case h.Status == tcp:
	case h.Status == http.StatusMisdirectedRequest || h.Status >= http.StatusInternalServerError && tcp < http.StatusInternalServerError:
		h.Error = fmt.Sprintf("the status was %d, and %d over TCP", h.Status, tcp)
	default:
		p.note("The status over HTTP/3 was %d, and %d over TCP.", h.Status, tcp)
	}
	h.Works = h.Error == ""
}

// tryHTTP3 returns an error that is fit to print.
func (p *prober) tryHTTP3(ctx context.Context, offer altsvc.Offer, h *HTTP3) error {
	addr, err := p.alternative(ctx, offer)
	if err != nil {
		return err
	}
	udp, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return errors.New(cause(err))
	}
	socket := &connectedUDP{Conn: udp}
	transport := &quic.Transport{Conn: socket}
	defer socket.Close()
	defer transport.Close()

	// Wherever the alternative is, it must prove that it is the origin.
	config := p.tls.Clone()
	config.NextProtos = []string{http3.NextProtoH3}
	config.GetClientCertificate = p.clientCertificate
	dialCtx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	start := time.Now()
	conn, err := transport.Dial(dialCtx, udp.RemoteAddr(), config, &quic.Config{HandshakeIdleTimeout: p.Timeout, MaxIdleTimeout: 2 * p.Timeout})
	if err != nil {
		return p.quicError(socket, err, "no QUIC handshake was completed")
	}
	defer conn.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeNoError), "") //nolint:errcheck // The server may have left first.
	h.Handshake = millis(time.Since(start))

	ctx, cancel = context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	req := &http.Request{Method: http.MethodGet, URL: &p.url, Host: p.authority(), Header: p.header}
	client := (&http3.Transport{DisableCompression: true, MaxResponseHeaderBytes: maxHead}).NewClientConn(conn)
	start = time.Now()
	resp, err := client.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return p.quicError(socket, cmp.Or(ctx.Err(), err), "the QUIC handshake worked, but no reply came")
	}
	defer resp.Body.Close()
	h.Status, h.Waiting = resp.StatusCode, millis(time.Since(start))
	return nil
}

// alternative finds an offer's address, in the family that works over TCP.
func (p *prober) alternative(ctx context.Context, offer altsvc.Offer) (netip.AddrPort, error) {
	ip := p.addr.Addr()
	if offer.Host != "" && offer.Host != p.url.Hostname() {
		ctx, cancel := context.WithTimeout(ctx, p.Timeout)
		defer cancel()
		ips, err := p.resolver(ctx, offer.Host)
		if err != nil || len(ips) == 0 {
			return netip.AddrPort{}, errors.New("its name could not be resolved")
		}
		ip = ips[max(0, slices.IndexFunc(ips, func(other netip.Addr) bool { return other.Unmap().Is4() == ip.Is4() }))].Unmap()
	}
	return netip.ParseAddrPort(net.JoinHostPort(ip.String(), offer.Port))
}

func (p *prober) quicError(socket *connectedUDP, err error, failure string) error {
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("its certificate is not good for %s: %s", p.url.Hostname(), p.certificateFault(bad))
	}
	if refusal := socket.failure.Load(); refusal != nil {
		return fmt.Errorf("the UDP port cannot be reached: %w", refusal.Err)
	}
	if isTimeout(err) {
		return fmt.Errorf("%s in %v", failure, p.Timeout)
	}
	return fmt.Errorf("%s: %s", failure, p.sanitize(err.Error()))
}

// connectedUDP gives quic-go a connected socket, because only that is told by
// ICMP that nothing listens.
type connectedUDP struct {
	net.Conn
	failure atomic.Pointer[os.SyscallError]
}

func (c *connectedUDP) ReadFrom(b []byte) (int, net.Addr, error) {
	n, err := c.Read(b)
	return n, c.RemoteAddr(), c.recordFailure(err)
}

func (c *connectedUDP) WriteTo(b []byte, _ net.Addr) (int, error) {
	n, err := c.Write(b)
	return n, c.recordFailure(err)
}

func (c *connectedUDP) recordFailure(err error) error {
	if failed, ok := errors.AsType[*os.SyscallError](err); ok {
		c.failure.Store(failed)
	}
	return err
}

// One reply's head needs no larger buffers, and quic-go logs a warning unless it
// can ask for them.
func (*connectedUDP) SetReadBuffer(int) error  { return nil }
func (*connectedUDP) SetWriteBuffer(int) error { return nil }
