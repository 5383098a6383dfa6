package proxy

import (
	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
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
	badHead           = newFailure(400, "bad_head", "http_request_error", "the request's head is malformed or cut short; each line must end with CRLF")
	badFraming        = newFailure(400, "bad_framing", "http_request_error", "the request must have one valid Content-Length, or be chunked, and not both")
	badTarget         = newFailure(400, "bad_target", "http_request_error", "the method and host must be valid, and the target a path with no space, # or broken escape")
	ambiguousPath     = newFailure(400, "ambiguous_path", "http_request_error", "once normalised, this path would lead elsewhere")
	badBody           = newFailure(400, "bad_body", "http_request_error", "the request's body is cut short or malformed")
	callerNotAllowed  = newFailure(403, "caller_not_allowed", "http_request_denied", "no name in the caller's certificate is allowed on this route")
	noRoute           = newFailure(404, "no_route", "destination_not_found", "no route matches this host and path")
	badMethod         = newFailure(405, "method_not_allowed", "http_request_denied", "no route takes this method here")
	slowSender        = newFailure(408, "slow_sender", "http_request_error", "the request's body came too slowly")
	slowHead          = newFailure(408, "slow_head", "http_request_error", "the request's head did not come within 10 s")
	largeBody         = newFailure(413, "large_body", "http_request_error", "the request's body is over the route's limit")
	longPath          = newFailure(414, "long_path", "http_request_error", "the path is over 8 KiB")
	badExpect         = newFailure(417, "bad_expect", "http_request_error", "only 100-continue can be expected")
	misdirected       = newFailure(421, "misdirected", "http_request_denied", "this host needs a client certificate; connect to it by its own name")
	rateLimited       = newFailure(429, "rate_limited", "http_request_denied", "the rate limit is used up")
	largeHead         = newFailure(431, "large_head", "http_request_error", "the request's head is over 64 KiB, or over the upstream's limit")
	callerGone        = newFailure(statusCallerGone, "caller_gone", "http_request_error", "the caller left")
	slowReader        = newFailure(statusCallerGone, "slow_reader", "http_request_error", "the caller stopped reading")
	upstreamCancelled = newFailure(statusCallerGone, "upstream_cancelled", "connection_terminated", "the upstream cancelled the call")

	dnsFailed      = newFailure(502, "dns_failed", "dns_error", "the upstream's name could not be resolved")
	connectFailed  = newFailure(502, "connect_failed", "connection_refused", "the upstream refused the connection or is unreachable")
	tlsFailed      = newFailure(502, "tls_failed", "tls_protocol_error", "TLS with the upstream failed")
	badCertificate = newFailure(502, "tls_failed", "tls_certificate_error", "the upstream's certificate could not be verified")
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
	deadlinePassed  = newFailure(504, "deadline_passed", "http_response_timeout", "the caller's own deadline has passed")
	upstreamTimeout = newFailure(504, "upstream_timeout", "http_response_timeout", "the upstream did not reply in time")

	badVersion = newFailure(505, "bad_version", "http_request_error", "this is no version of HTTP/1")
	looped     = newFailure(508, "loop", "proxy_loop_detected", "the request has been through this proxy too many times")
)

// faults has the answer to each fault of a head.
var faults = [...]*failure{
	inbound.BadHead: badHead, inbound.BadTarget: badTarget, inbound.BadFraming: badFraming, inbound.BadExpect: badExpect,
	inbound.BadVersion: badVersion, inbound.LargeHead: largeHead, inbound.SlowHead: slowHead,
}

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
	case evenkeel.CauseTLS:
		return tlsFailed
	case evenkeel.CauseCertificate:
		return badCertificate
	case evenkeel.CauseReset:
		return upstreamClosed
	case evenkeel.CauseTimeout:
		return upstreamTimeout
	case evenkeel.CauseTooManyPending:
		return tooManyPending
	case evenkeel.CauseHeaderTooLarge:
		return largeHead
	}
	return badReply
}
