package probe

import (
	"math"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

// Report is what a probe learned. Its JSON keys never change. A nil pointer,
// and so a missing key, is something that did not apply or was not measured.
type Report struct {
	URL       string    `json:"url"`
	Addresses []Address `json:"addresses"`
	// RTT is the quickest of the TCP handshakes and PINGs.
	RTT Millis `json:"rtt_ms"`

	Cold   Timing  `json:"cold"`
	Reused *Timing `json:"reused,omitempty"`

	// Protocols has those that answered, the server's preference first.
	Protocols []*Protocol `json:"protocols"`
	AltSvc    string      `json:"alt_svc,omitempty"`
	TLS       *TLS        `json:"tls,omitempty"`
	HTTP2     *HTTP2      `json:"http2,omitempty"`
	HTTP3     *HTTP3      `json:"http3,omitempty"`

	// Notes say what limited the probe.
	Notes    []string           `json:"notes"`
	Findings []diagnose.Finding `json:"findings"`

	// statuses are those of the replies over TCP from the address that was used.
	statuses []int
}

// used returns the address that the timings are from.
func (r *Report) used() *Address {
	return &r.Addresses[slices.IndexFunc(r.Addresses, func(a Address) bool { return a.Used })]
}

// Millis is a duration in milliseconds, to the microsecond.
type Millis float64

func millis(d time.Duration) Millis { return Millis(d.Microseconds()) / 1000 }

// Address is one address of the host, and how it answered.
type Address struct {
	Addr    string `json:"addr"`
	Used    bool   `json:"used"`
	Connect Millis `json:"connect_ms,omitempty"`
	// Error says why it took no connection, and Failure why a GET on one got no reply.
	Error   string `json:"error,omitempty"`
	Failure string `json:"failure,omitempty"`
	Status  int    `json:"status,omitempty"`

	certificateFault string // It is set if that was the failure.
}

// Timing divides one request into phases that follow each other.
type Timing struct {
	Status    int    `json:"status"`
	BodyBytes int64  `json:"body_bytes"`
	DNS       Millis `json:"dns_ms"`
	Connect   Millis `json:"connect_ms"`
	TLS       Millis `json:"tls_ms"`
	Sending   Millis `json:"sending_ms"`
	Waiting   Millis `json:"waiting_ms"`
	Receiving Millis `json:"receiving_ms"`
	Total     Millis `json:"total_ms"`
}

func (t *Timing) sum() {
	t.Total = Millis(math.Round(1000*float64(t.DNS+t.Connect+t.TLS+t.Sending+t.Waiting+t.Receiving)) / 1000)
}

// These are the values of Protocol.Name, spelt as in http.Response.Proto.
const (
	http1Name = "HTTP/1.1"
	http2Name = "HTTP/2.0"
)

// Protocol says how the server treats a connection of one protocol.
type Protocol struct {
	Name string `json:"name"`
	// KeepAlive is whether a second request was answered on the connection.
	KeepAlive *bool `json:"keep_alive,omitempty"`
	// Hint is the timeout in a Keep-Alive header.
	Hint *Millis `json:"keep_alive_hint_ms,omitempty"`
	Idle *Idle   `json:"idle,omitempty"`

	// closeReason says how the server ended the connection, if KeepAlive is false.
	closeReason string
}

// Idle is how long a connection was left unused, and whether the server then
// hung up.
type Idle struct {
	After  Millis `json:"after_ms"`
	Closed bool   `json:"closed"`
}

// TLS describes the handshakes.
type TLS struct {
	Version  string `json:"version"`
	Cipher   string `json:"cipher"`
	Verified bool   `json:"verified"`
	// Resumed is whether a second connection resumed the first one's session.
	Resumed *bool `json:"resumed,omitempty"`

	ticket bool // It is true if the server issued a session ticket.
}

// HTTP2 holds the server's limits. Windows are in bytes.
type HTTP2 struct {
	// MaxStreams is nil where the server sets no limit.
	MaxStreams       *uint32 `json:"max_streams,omitempty"`
	StreamWindow     int64   `json:"stream_window"`
	ConnectionWindow int64   `json:"connection_window"`
	// The ceilings are what the lesser window lets one upload reach, at the
	// measured RTT and at 50 ms.
	Ceiling     float64 `json:"upload_ceiling_mbit_s"`
	CeilingAt50 float64 `json:"upload_ceiling_at_50ms_mbit_s"`
}

func (h *HTTP2) window() int64 { return min(h.StreamWindow, h.ConnectionWindow) }

// ceiling is one window a round trip, in Mbit/s.
func (h *HTTP2) ceiling(rtt Millis) float64 {
	return math.Round(float64(h.window())*8/1000/float64(max(rtt, 0.001))*10) / 10
}

// HTTP3 is the result of a request to the alternative that Alt-Svc names.
type HTTP3 struct {
	Peer  string `json:"peer"`
	Works bool   `json:"works"`
	// Error says why it does not work.
	Error     string `json:"error,omitempty"`
	Handshake Millis `json:"handshake_ms,omitempty"`
	// Status is the reply's, and Waiting is how long its head took.
	Status  int    `json:"status,omitempty"`
	Waiting Millis `json:"waiting_ms,omitempty"`
}
