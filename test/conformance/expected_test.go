package conformance

// A bridge stands in for a private part of net/http that a test leans on, so
// that the rest of the test can judge Evenkeel. See testdata/divert.go.in.
type bridge string

const (
	// sameText swaps an error for net/http's private one of exactly that text.
	sameText bridge = "errors"
	// fromAgain calls From again after a field has changed.
	fromAgain bridge = "fields"
	// traceHooks fires net/http's private hooks from httptrace events.
	traceHooks bridge = "hooks"
	// shortDial sets DialTimeout to a few seconds.
	shortDial bridge = "DialTimeout"
)

// failure is how and why a test fails.
type failure struct {
	why     string
	symptom string // The test's output matches this pattern.
	// With either of these, the test must pass.
	bridge bridge
	skip   string
	// shimPasses says that through package shim it passes as it stands.
	shimPasses bool
}

const hangs = "panic: (test timed out|hang in)"

const (
	privateValue = "compares an error with a value that net/http does not export; ours has the same text"
	changesField = "changes a field of the http.Transport after From has copied it"
	readsPool    = "looks into net/http's private idle list, for limits that From drops on purpose"
	registers    = "uses RegisterProtocol, whose entries cannot be read from outside net/http"
	readLoopHook = "waits for a private hook in net/http's read loop"
	oldCancel    = "calls the deprecated CancelRequest on the http.Transport, which has not seen the request"

	oldCancelTests = "h1/TransportCancel"
)

// expected are the tests that fail as they stand.
var expected = map[string]failure{
	"TestCancelRequestMidBody":           {why: privateValue, symptom: "request canceled; want net/http: request canceled", bridge: sameText},
	"TestClientTimeoutCancel":            {why: privateValue, symptom: "request canceled; want errRequestCanceled", bridge: sameText},
	"TestTransportCancelRequestBeforeDo": {why: privateValue, symptom: "waiting for connection, want errRequestCanceled", bridge: sameText},

	"TestTransportCancelRequest":                      {why: oldCancel, symptom: hangs, bridge: sameText, skip: oldCancelTests},
	"TestTransportCancelRequestBeforeResponseHeaders": {why: oldCancel, symptom: hangs, bridge: sameText, skip: oldCancelTests},
	"TestTransportCancelRequestInDial":                {why: oldCancel, symptom: hangs, bridge: sameText, skip: oldCancelTests},
	"TestTransportCancelRequestWithBody":              {why: oldCancel, symptom: hangs, bridge: sameText, skip: oldCancelTests},

	"TestClientInsecureTransport": {why: changesField, symptom: "insecure=false: got unexpected err=<nil>", bridge: fromAgain, shimPasses: true},
	"TestTransportKeepAlives":     {why: changesField, symptom: "error in disableKeepAlive=true", bridge: fromAgain, shimPasses: true},

	"TestRetryRequestsOnError": {
		why: "expects a line from net/http's private retry hook in its log", symptom: "Log of events differs", bridge: traceHooks,
	},
	"TestTransportMaxConnsPerHostDialCancellation": {
		why: "cancels its request from net/http's private dial hook", symptom: hangs, bridge: traceHooks,
	},
	"TestTransportServerClosingUnexpectedly": {
		why: "closes the conns in net/http's private idle list", symptom: "expected body2 and body3 to be different", bridge: traceHooks,
	},
	"TestTransportProxyHTTPSConnectLeak": {
		why: "shortens the CONNECT timeout through a private hook", symptom: hangs, bridge: shortDial,
	},
	"TestTransportHeadChunkedResponse":                       {why: readLoopHook, symptom: hangs, bridge: traceHooks},
	"TestIdleConnChannelLeak":                                {why: readLoopHook + ", to look at a private map", symptom: hangs},
	"TestTransportReqCancelerCleanupOnRequestBodyWriteError": {why: readLoopHook + ", to look at a private map", symptom: hangs},

	"TestTransportIdleCacheKeys":       {why: "looks at the keys of net/http's private idle list", symptom: "expected 1 idle conn cache keys; got 0"},
	"TestTransportIdleConnTimeout":     {why: "waits for a conn to show in net/http's private idle list", symptom: hangs},
	"TestTransportMaxIdleConns":        {why: readsPool, symptom: "idle conn keys mismatch"},
	"TestTransportMaxPerHostIdleConns": {why: readsPool, symptom: "expected 1 idle conn cache keys; got 0"},

	"TestAltProtoCancellation": {why: registers, symptom: "unsupported protocol scheme", shimPasses: true},
	"TestTransportAltProto":    {why: registers, symptom: "unsupported protocol scheme", shimPasses: true},
	"TestNoCrashReturningTransportAltConn": {
		why: "puts a protocol of its own in TLSNextProto, which From refuses on purpose", symptom: "cannot honour Transport.TLSNextProto",
	},
}

// expectedOfShim are the tests that fail only through package shim.
var expectedOfShim = map[string]failure{
	"TestIssue32441": {why: "registers a protocol for http, where the shim has its own", symptom: "protocol http already registered"},
}

// long are the tests that -short skips or shrinks, and that stay on loopback.
var long = []string{
	"TestStressSurpriseServerCloses",
	"TestTransportCancelRequest",
	"TestTransportCancelRequestInDial",
	"TestTransportCancelRequestInDo",
	"TestTransportCancelRequestWithBody",
	"TestTransportCancelRequestWithBodyInDo",
	"TestTransportConcurrency",
	"TestTransportIdleConnTimeout",
	"TestTransportPrefersResponseOverWriteError",
	"TestTransportRemovesConnsAfterBroken",
	"TestTransportRemovesConnsAfterIdle",
	"TestTransportResponseHeaderTimeout",
	"TestTransportTLSHandshakeTimeout",
}

// notRun are the tests that are never started.
var notRun = map[string]string{
	"TestTransportEventTraceRealDNS":       "it looks up an outside name",
	"TestErrorWriteLoopRace":               "it names an outside host",
	"TestTransportTraceGotConnH2IdleConns": "it would dial an outside host, but for a conn that it plants in net/http's private idle list",
}

// retries is how often a timed test may be tried again.
const retries = 3

// timed are the tests that a stall of the machine can fail. They are tried again
// only after the failure that is named, and the log says so.
var timed = map[string]failure{
	"TestBidiStreamReverseProxy":         {why: "allows its writer ten seconds", symptom: `\d: timeout\n`},
	"TestTransportProxyHTTPSConnectLeak": {why: "must reach its proxy within the bridge's DialTimeout", symptom: "failed to read CONNECT"},
	"TestTransportConnectionCloseOnResponse": {
		why: "gives its first conn no time to close, and HTTP/2 closes a wrapped one in the background", symptom: "connection #1, .* was not closed",
	},
	"TestRetryRequestsOnError": {
		why: "counts on a conn's reuse, for which net/http's tests stretch a private 50 ms to an hour", symptom: "Log of events differs",
	},
}

// leakCheck is what is timed in every long test.
var leakCheck = failure{why: "gives goroutines half a second to end", symptom: "Too many goroutines running"}
