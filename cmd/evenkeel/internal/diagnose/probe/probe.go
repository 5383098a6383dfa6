// Package probe asks a server a few questions, and reports where a request's
// time goes and what would slow a client down.
//
// It sends at most five GETs, one at a time, on at most three connections, and
// one more if HTTP/3 is advertised. Each of the host's other addresses gets one GET.
package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Options describe a probe.
type Options struct {
	// URL is as the user typed it, and Headers are "Name: value".
	URL     string
	Headers []string
	// CAFile, if set, replaces the system's roots. Insecure accepts anyone.
	CAFile   string
	Insecure bool
	// CertFile and KeyFile are a client certificate in PEM. One file may hold both.
	CertFile, KeyFile string
	// Timeout bounds each step.
	Timeout time.Duration
	// Idle is how long to wait for the server to hang up, or zero not to.
	Idle time.Duration

	// forCheck leaves out HTTP/3 and the other addresses, and advice about our flags.
	forCheck bool
}

// A prober holds the state of one try at one scheme.
type prober struct {
	Options
	*target
	report Report

	tls      *tls.Config
	sessions *sessionCache
	resolver resolver
	// addr is the address that answered first, to which every connection goes.
	addr netip.AddrPort
	// visiting is true if this prober only checks one of the other addresses.
	visiting bool
	// statuses are those of the replies from addr over TCP.
	statuses            []int
	askedForCertificate atomic.Bool
	// altSvc is the first Alt-Svc header that came.
	altSvc []string
	// racing waits for the other addresses' dials, and watching for idle watches.
	racing, watching sync.WaitGroup
}

// Run probes a server. Its error is one line, and holds no credentials.
func Run(ctx context.Context, o Options) (*Report, error) { return run(ctx, o, systemResolver) }

func run(ctx context.Context, o Options, r resolver) (*Report, error) {
	t, err := parseTarget(o.URL, o.Headers)
	if err != nil {
		return nil, err
	}
	config, err := o.tlsConfig(t.url.Hostname())
	if err != nil {
		return nil, err
	}
	first := &prober{Options: o, target: t, tls: config, resolver: r}
	report, err := first.run(ctx)
	if err == nil {
		return report, nil
	}
	if err := t.fallBack(err); err != nil {
		return nil, err
	}
	second := &prober{Options: o, target: t, resolver: r}
	second.note("The URL had no scheme and https did not answer, so http was used.")
	return second.run(ctx)
}

// fallBack changes a guessed https to http if failure calls for that, and
// otherwise returns the error to report.
func (t *target) fallBack(failure error) error {
	plain, worthTrying := errors.AsType[*noTLSError](failure)
	if !t.schemeGuessed || !worthTrying {
		return failure
	}
	// Whoever can make TLS fail must not be handed credentials for doing so.
	if t.mayHoldCredentials && !plain.loopback {
		return fmt.Errorf("%w; to send the headers, password or query unencrypted, type http://", failure)
	}
	t.url.Scheme = "http"
	return nil
}

func (p *prober) run(ctx context.Context) (*Report, error) {
	outer := ctx
	ctx, cancel := context.WithCancel(ctx) // Cancelling it closes every connection.
	defer cancel()
	err := p.measure(ctx)
	if err != nil {
		cancel()
	}
	p.racing.Wait()
	p.watching.Wait()
	if outer.Err() != nil {
		return nil, errors.New("interrupted")
	}
	if err != nil {
		return nil, err
	}
	r := &p.report
	r.URL = p.shownURL()
	r.used().Status, r.statuses = r.Cold.Status, p.statuses
	if h := r.HTTP2; h != nil {
		h.Ceiling, h.CeilingAt50 = h.ceiling(r.RTT), h.ceiling(50)
	}
	if r.Notes == nil {
		r.Notes = []string{}
	}
	r.Findings = findings(r, p.peer())
	return r, nil
}

func (p *prober) measure(ctx context.Context) error {
	s, first, err := p.coldRequest(ctx)
	if err != nil {
		return err
	}
	if first.status >= http.StatusMultipleChoices {
		p.note("The status was %d. A URL that succeeds may be treated differently; redirects are not followed.", first.status)
	}
	if hint := p.clientCertificateHint(); hint != "" && first.status/100 == 4 {
		p.note("That may be because %s.", hint)
	} else if hint == "" && p.CertFile != "" {
		p.note("The server did not ask for a client certificate, so --cert had no effect.")
	}
	p.report.Reused = p.examine(s, first)
	if p.secure() {
		p.checkOffersOverTLS(ctx, s)
	}
	if !p.forCheck {
		p.visitOthers(ctx)
	}
	return nil
}

func (p *prober) checkOffersOverTLS(ctx context.Context, s session) {
	p.checkResumption(ctx)
	if s.name() == http2Name {
		p.checkHTTP1(ctx)
	}
	if !p.forCheck {
		p.checkHTTP3(ctx)
	}
}

func (p *prober) coldRequest(ctx context.Context) (session, *reply, error) {
	conn, err := p.firstConn(ctx)
	if err != nil {
		return nil, nil, err
	}
	s, first, err := p.firstRequest(ctx, conn)
	if err != nil {
		return p.tryAnother(ctx, err)
	}
	return s, first, nil
}

// firstRequest shakes hands on a new connection and sends a GET, timing both.
func (p *prober) firstRequest(ctx context.Context, conn net.Conn) (_ session, _ *reply, err error) {
	defer func() {
		// The error loses its type: a server that got this far speaks TLS.
		if hint := p.clientCertificateHint(); err != nil && hint != "" {
			err = fmt.Errorf("%s (%s)", err.Error(), hint)
		}
	}()
	if p.secure() {
		if conn, err = p.firstHandshake(ctx, conn); err != nil {
			return nil, nil, err
		}
	}
	s := p.newSession(conn)
	first, err := s.get()
	if err != nil && !p.secure() && !isTimeout(err) {
		// A cleartext gRPC server understands nothing else.
		conn.Close()
		if conn, dialErr := p.dial(ctx); dialErr == nil {
			h2 := newHTTP2(conn, p.target, p.Timeout)
			if r, h2Err := h2.get(); h2Err == nil {
				s, first, err = h2, r, nil
			}
		}
	}
	if err == nil && !p.secure() && first.asksForTLS() {
		err = errWantsTLS
	}
	if err != nil {
		return nil, nil, p.requestError(err)
	}
	first.fill(&p.report.Cold)
	return s, first, nil
}

// examine learns what it can from a session that has answered once, and returns
// the timing of a second request if there was one.
func (p *prober) examine(s session, first *reply) (reused *Timing) {
	protocol := &Protocol{Name: s.name(), Hint: keepAliveHint(first.header)}
	p.report.Protocols = append(p.report.Protocols, protocol)
	if p.report.AltSvc == "" {
		p.altSvc = first.header.Values("Alt-Svc")
		p.report.AltSvc = p.sanitize(strings.Join(p.altSvc, ", "))
	}
	p.statuses = append(p.statuses, first.status)
	second := p.reuse(s, first, protocol)
	open := second != nil && !second.connLost && second.closeReason == ""
	if h2, ok := s.(*http2Session); ok {
		if rtt := h2.readFinalLimits(); rtt > 0 {
			p.noteRTT(rtt)
		}
		p.report.HTTP2 = new(h2.limits)
		open = open && !h2.gotGoAway && !h2.broken
	}
	if second == nil {
		return nil
	}
	if p.Idle > 0 && !open {
		p.note("The %s connection could not be kept after its second reply, so idleness was not measured.", s.name())
	} else if p.Idle > 0 {
		p.watching.Go(func() { protocol.Idle = watchIdle(s, p.Idle) })
	}
	reused = new(Timing)
	second.fill(reused)
	return reused
}

// reuse makes a second request if the connection allows, and records whether it did.
func (p *prober) reuse(s session, first *reply, protocol *Protocol) *reply {
	if first.abandoned {
		p.note("The %s body did not end within 1 MiB or %v, and was abandoned.", s.name(), bodyTime)
	}
	ended := func(how string) {
		if first.status == http.StatusBadRequest || first.status >= http.StatusInternalServerError {
			p.note("The server ended the %s connection after an error, which says nothing of keep-alive.", s.name())
		} else {
			protocol.KeepAlive, protocol.closeReason = new(false), how
		}
	}
	switch {
	case first.connLost:
		p.note("Probe a shorter reply to test keep-alive on %s.", s.name())
		return nil
	case first.closeReason != "":
		ended(first.closeReason)
		return nil
	}
	second, err := s.get()
	switch {
	case err == nil:
		protocol.KeepAlive = new(true)
		p.statuses = append(p.statuses, second.status)
	case isHangUp(err):
		ended("the server hung up before a second request was answered")
	default:
		p.note("The second %s request failed: %v.", s.name(), p.requestError(err))
	}
	return second
}

func (p *prober) checkResumption(ctx context.Context) {
	t := p.report.TLS
	t.ticket = p.sessions.gotTicket()
	if !t.ticket {
		t.Resumed = new(false)
		return
	}
	conn, err := p.dialTLS(ctx, "h2", "http/1.1")
	if err != nil {
		p.note("A second connection failed, so resumption was not tested: %v.", err)
		return
	}
	defer conn.Close()
	state := conn.ConnectionState()
	if !state.DidResume && time.Now().After(state.PeerCertificates[0].NotAfter) {
		p.note("The certificate has expired, so resumption was not tested.") // crypto/tls will not offer the ticket.
		return
	}
	t.Resumed = new(state.DidResume)
}

// checkHTTP1 tries the protocol that a server which prefers HTTP/2 gives to
// clients that do not.
func (p *prober) checkHTTP1(ctx context.Context) {
	conn, err := p.dialTLS(ctx, "http/1.1")
	if err != nil {
		p.note("HTTP/1.1 was not available: %v.", err)
		return
	}
	s := p.newSession(conn)
	first, err := s.get()
	if err != nil {
		p.note("HTTP/1.1 was not available: %v.", p.requestError(err))
		return
	}
	p.examine(s, first)
}

func (p *prober) note(format string, args ...any) {
	p.report.Notes = append(p.report.Notes, fmt.Sprintf(format, args...))
}

func (p *prober) noteRTT(d time.Duration) {
	if ms := millis(d); p.report.RTT == 0 || ms < p.report.RTT {
		p.report.RTT = ms
	}
}
