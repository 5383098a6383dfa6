package probe

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

const (
	// goodWindow allows 168 Mbit/s at 50 ms. It is what Go's server grants.
	goodWindow = 1 << 20
	// goodStreams is the least that RFC 9113 section 6.5.2 recommends.
	goodStreams = 100
	// goodIdle is above the 2 to 5 s of Gunicorn, Node and Apache, which
	// ordinary pauses in traffic reach.
	goodIdle Millis = 10_000
	// hintSlack allows for servers whose timers tick coarsely.
	hintSlack Millis = 1000
)

// checks are the findings. Each returns its evidence, or nothing.
var checks = []struct {
	id       string
	evidence func(*Report) string
	advice   string
}{
	{"unreachable-address", unreachableAddress,
		"Remove it from DNS, or fix the server. net/http tries addresses in order for every new connection, " +
			"and one that is silent costs seconds each time. evenkeel.Transport ejects such an address."},
	{"bad-certificate", badCertificate,
		"Requests fail whenever a client picks that address. Give it the certificate and chain that the others have, or remove it from DNS."},
	{"failing-address", failingAddress,
		"Fix that server, or remove it from DNS. A health check that only connects does not notice this, and net/http does not try " +
			"another address once it has a connection."},
	{"server-error", serverError,
		"The server, or a proxy in front of it, is failing: its log says why. Until that is fixed, timings and limits from " +
			"that address may be those of an error page."},
	{"no-keep-alive", noKeepAlive,
		"Every request pays for a new connection, whatever the client. Turn keep-alive on: in nginx, keepalive_timeout above 0 and " +
			"keepalive_requests above 1; in HAProxy, remove option httpclose; in Go, do not send Connection: close or call SetKeepAlivesEnabled(false)."},
	{"short-idle-timeout", shortIdleTimeout,
		"A request sent as the server hangs up fails, and a POST cannot safely be repeated. Raise the timeout above the clients' " +
			"(nginx: keepalive_timeout; HAProxy: timeout http-keep-alive, and timeout client for HTTP/2; Go: Server.IdleTimeout). " +
			"With net/http, set IdleConnTimeout below it. evenkeel.Transport follows the hint, or learns the limit."},
	{"wrong-keep-alive-hint", wrongHint,
		"Clients that trust the hint will send requests on connections that are closing. Make the header agree with the real timeout " +
			"(nginx: the two values of keepalive_timeout), which may be that of a load balancer in between."},
	{"no-session-resumption", noResumption,
		"Every new connection costs a full handshake. Turn session tickets on, with keys shared by all servers behind the address " +
			"(nginx: ssl_session_tickets on; HAProxy: remove no-tls-tickets; Go: leave SessionTicketsDisabled false). " +
			"net/http resumes only if tls.Config.ClientSessionCache is set; evenkeel.Transport does by default."},
	{"small-upload-window", smallWindow,
		"This matters if you upload large bodies. Grant 1 MiB or more (nginx: http2_body_preread_size, and client_body_buffer_size " +
			"for unbuffered requests; HAProxy: tune.h2.initial-window-size; Go: HTTP2Config.MaxReceiveBufferPerStream and MaxReceiveBufferPerConnection). " +
			"With net/http, send them through a second Transport whose Protocols has only HTTP1. evenkeel.Transport routes them by itself."},
	{"low-stream-limit", lowStreamLimit,
		"Requests past the limit wait, or open more connections. Allow 100 or more (nginx: http2_max_concurrent_streams; " +
			"HAProxy: tune.h2.max-concurrent-streams; Go: HTTP2Config.MaxConcurrentStreams). net/http assumes 100 on a new connection, " +
			"so a burst has streams refused: give request bodies a GetBody, so that they can be sent again."},
	{"broken-http3", brokenHTTP3,
		"Clients that follow the header lose time, or fail. Let UDP reach that port through every firewall and load balancer, this host's " +
			"included, and serve the origin's certificate and site there; or send Alt-Svc: clear. net/http ignores the header. " +
			"evenkeel.Transport stays on TCP until a QUIC connection is proven."},
}

func findings(r *Report, peer string) []diagnose.Finding {
	all := []diagnose.Finding{}
	for _, check := range checks {
		if evidence := check.evidence(r); evidence != "" {
			all = append(all, diagnose.Finding{ID: check.id, Peer: peer, Evidence: evidence, Advice: check.advice})
		}
	}
	return all
}

// unreachableAddress passes over a family in which nothing answers: that is
// usually this host's lack of IPv6, and dialers race the two families.
func unreachableAddress(r *Report) string {
	isV4 := func(a Address) bool { return netip.MustParseAddrPort(a.Addr).Addr().Is4() }
	return perAddress(r, func(a Address) string {
		if a.Error == "" || !slices.ContainsFunc(r.Addresses, func(b Address) bool { return b.Error == "" && isV4(a) == isV4(b) }) {
			return ""
		}
		return fmt.Sprintf("The name resolves to %s, which gave: %s.", a.Addr, a.Error)
	})
}

// perAddress joins what evidence says of each address.
func perAddress(r *Report, evidence func(Address) string) string {
	var all []string
	for _, a := range r.Addresses {
		if text := evidence(a); text != "" {
			all = append(all, text)
		}
	}
	return strings.Join(all, " ")
}

func badCertificate(r *Report) string {
	return perAddress(r, func(a Address) string {
		if a.certificateFault == "" {
			return ""
		}
		return fmt.Sprintf("The certificate at %s was refused: %s.", a.Addr, a.certificateFault)
	})
}

func failingAddress(r *Report) string {
	return perAddress(r, func(a Address) string {
		if a.Failure == "" || a.certificateFault != "" {
			return ""
		}
		return fmt.Sprintf("An address took a connection, but %s.", a.Failure)
	})
}

func serverError(r *Report) string {
	return perAddress(r, func(a Address) string {
		statuses := []int{a.Status}
		if a.Used {
			statuses = r.statuses
		}
		failed := slices.DeleteFunc(slices.Clone(statuses), func(status int) bool { return status < http.StatusInternalServerError })
		switch {
		case len(failed) == 0:
			return ""
		case len(statuses) == 1:
			return fmt.Sprintf("%s gave status %d for its one GET.", a.Addr, failed[0])
		}
		var kinds []string
		for _, status := range slices.Compact(slices.Sorted(slices.Values(failed))) {
			kinds = append(kinds, strconv.Itoa(status))
		}
		return fmt.Sprintf("%s gave status %s for %d of %d GETs.", a.Addr, strings.Join(kinds, " or "), len(failed), len(statuses))
	})
}

// perProtocol joins what evidence says of each protocol.
func perProtocol(r *Report, evidence func(*Protocol) string) string {
	var all []string
	for _, p := range r.Protocols {
		if text := evidence(p); text != "" {
			all = append(all, fmt.Sprintf("On %s, %s.", p.Name, text))
		}
	}
	return strings.Join(all, " ")
}

func noKeepAlive(r *Report) string {
	return perProtocol(r, func(p *Protocol) string { return p.closeReason })
}

func shortIdleTimeout(r *Report) string {
	return perProtocol(r, func(p *Protocol) string {
		switch {
		case p.Idle != nil && p.Idle.Closed && p.Idle.After < goodIdle-hintSlack/2:
			return fmt.Sprintf("the server hung up after %v idle", p.Idle.After)
		case p.Hint != nil && *p.Hint < goodIdle && (p.Idle == nil || p.Idle.After < goodIdle):
			return fmt.Sprintf("the Keep-Alive header says that the server hangs up after %v idle", *p.Hint)
		}
		return ""
	})
}

func wrongHint(r *Report) string {
	return perProtocol(r, func(p *Protocol) string {
		if p.Hint == nil || p.Idle == nil || !p.Idle.Closed || p.Idle.After >= *p.Hint-hintSlack {
			return ""
		}
		return fmt.Sprintf("the Keep-Alive header promises %v, but the server hung up after %v", *p.Hint, p.Idle.After)
	})
}

func noResumption(r *Report) string {
	switch t := r.TLS; {
	case t == nil || t.Resumed == nil || *t.Resumed:
		return ""
	case t.ticket:
		return "The server issued a session ticket, and declined it on the next connection to the same address."
	}
	return "The server issued no session ticket, which is the only way in which a Go client resumes."
}

func smallWindow(r *Report) string {
	h := r.HTTP2
	if h == nil || h.window() >= goodWindow {
		return ""
	}
	return fmt.Sprintf("The HTTP/2 window is %s a stream and %s a connection. Unless the server widens it later, one upload cannot pass %s.",
		size(h.StreamWindow), size(h.ConnectionWindow), ceilings(r))
}

func lowStreamLimit(r *Report) string {
	if h := r.HTTP2; h != nil && h.MaxStreams != nil && *h.MaxStreams < goodStreams {
		return fmt.Sprintf("The server's limit on requests at once on an HTTP/2 connection is %d.", *h.MaxStreams)
	}
	return ""
}

func brokenHTTP3(r *Report) string {
	if h := r.HTTP3; h != nil && !h.Works {
		return fmt.Sprintf("Alt-Svc advertises HTTP/3 at %s, where %s.", h.Peer, h.Error)
	}
	return ""
}
