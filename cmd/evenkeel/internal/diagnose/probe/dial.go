package probe

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// maxAddresses bounds the connections made to a name with very many.
	maxAddresses = 16
	// stragglerTime is how much longer than the first an address may take. It
	// allows for one lost SYN.
	stragglerTime = 2500 * time.Millisecond
)

type resolver func(ctx context.Context, host string) ([]netip.Addr, error)

func systemResolver(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// firstConn resolves and connects, timing each.
func (p *prober) firstConn(ctx context.Context) (net.Conn, error) {
	timing := &p.report.Cold
	start := time.Now()
	addrs, err := p.resolve(ctx)
	if err != nil {
		return nil, p.resolveError(err)
	}
	timing.DNS = millis(time.Since(start))

	first := p.race(ctx, addrs)
	if first.err != nil {
		return nil, p.connectError(first.err, addrs)
	}
	p.addr, timing.Connect = first.addr, millis(first.took)
	p.noteRTT(first.took)
	return first.conn, nil
}

func (p *prober) firstHandshake(ctx context.Context, raw net.Conn) (net.Conn, error) {
	p.sessions = &sessionCache{ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	start := time.Now()
	conn, err := p.handshake(ctx, raw, "h2", "http/1.1")
	if err != nil {
		return nil, err
	}
	p.report.Cold.TLS = millis(time.Since(start))
	state := conn.ConnectionState()
	p.report.TLS = &TLS{Version: tls.VersionName(state.Version), Cipher: tls.CipherSuiteName(state.CipherSuite), Verified: !p.Insecure}
	return conn, nil
}

func (p *prober) resolve(ctx context.Context) ([]netip.AddrPort, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	host, service, _ := net.SplitHostPort(p.peer())
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return nil, err
	}
	ips, err := p.resolver(ctx, host)
	if err != nil {
		return nil, err
	}
	var addrs []netip.AddrPort
	for _, ip := range ips {
		if addr := netip.AddrPortFrom(ip.Unmap(), uint16(port)); !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return nil, &net.DNSError{IsNotFound: true}
	}
	if len(addrs) > maxAddresses {
		p.note("The host has %d addresses, and the first %d were tried.", len(addrs), maxAddresses)
		addrs = addrs[:maxAddresses]
	}
	return addrs, nil
}

type dialled struct {
	addr netip.AddrPort
	conn net.Conn
	took time.Duration
	err  error
}

// race connects to every address and returns the first success, or else the
// first address's failure. The others' results reach the report in the
// background.
func (p *prober) race(ctx context.Context, addrs []netip.AddrPort) dialled {
	dialCtx, giveUp := context.WithCancel(ctx)
	p.report.Addresses = make([]Address, len(addrs))
	results := make(chan dialled, len(addrs))
	for _, addr := range addrs {
		go func() { results <- p.connect(dialCtx, addr) }()
	}
	winner := make(chan dialled, 1)
	p.racing.Go(func() {
		defer giveUp()
		var failure dialled
		won := false
		for range addrs {
			d := <-results
			a := &p.report.Addresses[slices.Index(addrs, d.addr)]
			a.Addr = d.addr.String()
			switch {
			case d.err != nil:
				a.Error = cause(d.err)
				if d.addr == addrs[0] {
					failure = d
				}
			case won:
				a.Connect = millis(d.took)
				d.conn.Close()
			default:
				a.Connect, a.Used, won = millis(d.took), true, true
				context.AfterFunc(ctx, func() { d.conn.Close() })
				defer time.AfterFunc(stragglerTime, giveUp).Stop()
				winner <- d
			}
		}
		if !won {
			winner <- failure
		}
	})
	return <-winner
}

func (p *prober) connect(ctx context.Context, addr netip.AddrPort) dialled {
	// TCP keep-alives would hold open the idle connections that we time.
	dialer := net.Dialer{Timeout: p.Timeout, KeepAlive: -1}
	start := time.Now()
	conn, err := dialer.DialContext(ctx, "tcp", addr.String())
	return dialled{addr, conn, time.Since(start), err}
}

// dial makes another connection to the chosen address. It closes with ctx.
func (p *prober) dial(ctx context.Context) (net.Conn, error) {
	d := p.connect(ctx, p.addr)
	if d.err != nil {
		return nil, p.connectError(d.err, nil)
	}
	p.noteRTT(d.took)
	context.AfterFunc(ctx, func() { d.conn.Close() })
	return d.conn, nil
}

func (p *prober) dialTLS(ctx context.Context, alpn ...string) (*tls.Conn, error) {
	conn, err := p.dial(ctx)
	if err != nil {
		return nil, err
	}
	return p.handshake(ctx, conn, alpn...)
}

func (p *prober) handshake(ctx context.Context, raw net.Conn, alpn ...string) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	config := p.tls.Clone()
	config.NextProtos, config.ClientSessionCache = alpn, p.sessions
	config.GetClientCertificate = p.clientCertificate
	conn := tls.Client(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, p.handshakeError(err)
	}
	return conn, nil
}

// sessionCache notices whether the server issued a ticket.
type sessionCache struct {
	tls.ClientSessionCache
	issued atomic.Bool
}

func (c *sessionCache) Put(key string, s *tls.ClientSessionState) {
	if s != nil {
		c.issued.Store(true)
	}
	c.ClientSessionCache.Put(key, s)
}

func (c *sessionCache) gotTicket() bool { return c.issued.Load() }
