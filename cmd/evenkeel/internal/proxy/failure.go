package proxy

import (
	"io"
	"net/http"
	"strconv"
	"time"

	"evenkeel.example/evenkeel"
)

// A failure is a reason for the proxy to answer by itself, or to break off.
// Callers are told nothing more, so no address or error text reaches them.
type failure struct {
	status int
	reason string
	header []string // It is the value of Proxy-Status (RFC 9209).
	body   string
}

func newFailure(status int, reason, kind, text string) *failure {
	return &failure{status, reason, []string{"evenkeel; error=" + kind + `; details="` + reason + `"`}, reason + ": " + text + "\n"}
}

func (f *failure) Error() string { return f.reason }

// statusCallerGone is logged for a request that its caller gave up, as by nginx.
const statusCallerGone = 499

var (
	badTarget     = newFailure(400, "bad_target", "http_request_error", "the method and host must be valid, and the target a path with no space or #")
	ambiguousPath = newFailure(400, "ambiguous_path", "http_request_error", "once normalised, this path would lead elsewhere")
	badBody       = newFailure(400, "bad_body", "http_request_error", "the request's body is cut short or malformed")
	noRoute       = newFailure(404, "no_route", "destination_not_found", "no route matches this host and path")
	badMethod     = newFailure(405, "method_not_allowed", "http_request_denied", "no route takes this method here")
	slowSender    = newFailure(408, "slow_sender", "http_request_error", "the request's body came too slowly")
	longPath      = newFailure(414, "long_path", "http_request_error", "the path is over 8 KiB")
	rateLimited   = newFailure(429, "rate_limited", "http_request_denied", "the rate limit is used up")
	largeHead     = newFailure(431, "large_head", "http_request_error", "the request's head is over the upstream's limit")
	callerGone    = newFailure(statusCallerGone, "caller_gone", "http_request_error", "the caller left")
	slowReader    = newFailure(statusCallerGone, "slow_reader", "http_request_error", "the caller stopped reading")

	dnsFailed      = newFailure(502, "dns_failed", "dns_error", "the upstream's name could not be resolved")
	connectFailed  = newFailure(502, "connect_failed", "connection_refused", "the upstream refused the connection or is unreachable")
	tlsFailed      = newFailure(502, "tls_failed", "tls_protocol_error", "TLS with the upstream failed")
	upstreamClosed = newFailure(502, "upstream_closed", "connection_terminated", "the upstream hung up before it replied")
	badReply       = newFailure(502, "bad_reply", "http_protocol_error", "the upstream sent no valid reply")
	replyCut       = newFailure(502, "reply_cut", "http_response_incomplete", "the upstream's reply broke off")

	overloaded     = newFailure(503, "overloaded", "proxy_internal_response", "the proxy is short of CPU")
	breakerOpen    = newFailure(503, "breaker_open", "destination_unavailable", "the upstream has been failing")
	noneHealthy    = newFailure(503, "no_healthy_address", "destination_unavailable", "every address of the upstream fails its health check")
	tooManyPending = newFailure(503, "too_many_pending", "connection_limit_reached", "too many requests are waiting for the upstream")
	noDescriptors  = newFailure(503, "no_descriptors", "proxy_internal_error", "the proxy has no file descriptor left for a connection to the upstream")
	authFailed     = newFailure(503, "auth_unavailable", "proxy_internal_response", "the auth service gave no verdict")

	connectTimeout  = newFailure(504, "connect_timeout", "connection_timeout", "the upstream did not accept a connection in time")
	upstreamTimeout = newFailure(504, "upstream_timeout", "http_response_timeout", "the upstream did not reply in time")

	looped = newFailure(508, "loop", "proxy_loop_detected", "the request has been through this proxy too many times")
)

// failureFor is the proxy's answer to a transport's failure.
func failureFor(cause evenkeel.Cause) *failure {
	switch cause {
	case evenkeel.CauseDNS:
		return dnsFailed
	case evenkeel.CauseConnect, evenkeel.CauseProxy:
		return connectFailed
	case evenkeel.CauseDescriptors:
		return noDescriptors
	case evenkeel.CauseConnectTimeout:
		return connectTimeout
	case evenkeel.CauseTLS, evenkeel.CauseCertificate:
		return tlsFailed
	case evenkeel.CauseReset:
		return upstreamClosed
	case evenkeel.CauseTimeout:
		return upstreamTimeout
	case evenkeel.CauseHeaderTooLarge:
		return largeHead
	}
	return badReply
}

var plainText = []string{"text/plain; charset=utf-8"}

// refuse answers with f. A wait above zero is sent as Retry-After.
func (x *exchange) refuse(f *failure, wait time.Duration) {
	x.failure = f
	if f.status == statusCallerGone {
		x.status = f.status
		panic(http.ErrAbortHandler) // Returning would send an empty 200.
	}
	h := x.beginReply()
	h["Content-Type"], h["Proxy-Status"] = plainText, f.header
	if wait > 0 {
		h["Retry-After"] = []string{strconv.FormatInt(int64((wait+time.Second-1)/time.Second), 10)}
	}
	x.writeHead(f.status)
	n, _ := io.WriteString(x.w, f.body) // The write is buffered, so it does not fail.
	x.sent = int64(n)
}
