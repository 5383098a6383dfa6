package evenkeel

import "time"

// Stats is a snapshot of a [Transport]. It holds no credentials.
type Stats struct {
	// Origins are sorted by Origin, then Proxy, and no two have both the
	// same. An origin that has long been unused is forgotten, with its counts.
	Origins []OriginStats `json:"origins"`
}

// OriginStats describes the connections to one origin. Fields of type uint64
// count events since the origin was first used.
type OriginStats struct {
	// Origin is the scheme, host and port: "https://example.com:443". For
	// cleartext requests that an HTTP proxy forwards it is "http://*".
	Origin string `json:"origin"`
	// Proxy is the proxy's scheme, host and port, if there is one.
	Proxy string `json:"proxy,omitempty"`

	// Conns counts connections by state.
	Conns ConnStats `json:"conns"`
	// InFlight and Waiting count the requests that have a connection, and
	// those that wait for one.
	InFlight int `json:"in_flight"`
	Waiting  int `json:"waiting"`

	// Requests counts calls of RoundTrip with a valid request.
	Requests uint64 `json:"requests"`
	// Queued counts finished waits for a connection, and QueueTime sums them.
	Queued    uint64        `json:"queued"`
	QueueTime time.Duration `json:"queue_time_ns"`
	// Shed counts the waits that were ended early in an overload.
	Shed uint64 `json:"shed"`

	// Replies counts the heads of replies by status class, from "1xx" to "5xx" and
	// "other". Failures counts errors in place of a head, by [Cause]. A request
	// that is retried counts in them for each of its retries too.
	Replies  map[string]uint64 `json:"replies"`
	Failures map[Cause]uint64  `json:"failures"`
	// TimeToHead has the time of each reply, with its wait for a connection.
	TimeToHead Histogram `json:"time_to_head"`

	// Dials counts set-ups begun, and DialErrors those that failed.
	Dials      uint64 `json:"dials"`
	DialErrors uint64 `json:"dial_errors"`
	// FullHandshakes and ResumedHandshakes count completed TLS handshakes.
	FullHandshakes    uint64 `json:"full_handshakes"`
	ResumedHandshakes uint64 `json:"resumed_handshakes"`
	// Closes counts ended connections by reason, from a small fixed set such
	// as "peer_closed" and "idle_timeout".
	Closes map[string]uint64 `json:"closes"`

	// Salvages counts abandoned exchanges whose connection was saved, and
	// SalvagesFailed those for which that was tried in vain.
	Salvages       uint64 `json:"salvages"`
	SalvagesFailed uint64 `json:"salvages_failed"`
	// Retries counts attempts after a failed one, and RetriesDenied those
	// that the origin's budget did not allow.
	Retries       uint64 `json:"retries"`
	RetriesDenied uint64 `json:"retries_denied"`
	// Hedges counts second copies sent, and HedgesWon those answered first.
	Hedges    uint64 `json:"hedges"`
	HedgesWon uint64 `json:"hedges_won"`
	// Ejections counts the times that an address was set aside.
	Ejections uint64 `json:"ejections"`
	// Nudges counts PINGs sent to expose a lost packet.
	Nudges uint64 `json:"nudges"`
	// WindowStalls counts request bodies that waited for the server's window.
	WindowStalls uint64 `json:"window_stalls"`

	// RTT is the round-trip time of the path, or zero if unknown.
	RTT time.Duration `json:"rtt_ns"`
	// Loss is the recent share of packets lost, from 0 to 1. It is measured on
	// multiplexed connections.
	Loss float64 `json:"loss"`

	// Addresses is empty unless the transport itself resolves the name.
	Addresses []AddressStats `json:"addresses"`
	// Trouble is as an address's, for an origin whose addresses are not listed.
	Trouble string `json:"trouble,omitempty"`
	// Decisions are the choices now in force.
	Decisions []Decision `json:"decisions"`
}

// Histogram is a distribution of times.
type Histogram struct {
	// Count is how many times there are, and Sum is their total.
	Count uint64        `json:"count"`
	Sum   time.Duration `json:"sum_ns"`
	// Buckets are in rising order, and each includes those before it.
	Buckets []Bucket `json:"buckets"`
}

// Bucket counts the times of a [Histogram] that were no longer than UpTo.
type Bucket struct {
	UpTo  time.Duration `json:"up_to_ns"`
	Count uint64        `json:"count"`
}

// ConnStats counts connections by state. Each is in exactly one.
type ConnStats struct {
	// Dialing connections are being set up.
	Dialing int `json:"dialing"`
	// Idle ones carry nothing.
	Idle int `json:"idle"`
	// Active ones carry a request.
	Active int `json:"active"`
	// Salvaging ones wait for the rest of a reply that nobody wants.
	Salvaging int `json:"salvaging"`
	// Draining ones carry a request, and will close when they carry none.
	Draining int `json:"draining"`
}

// AddressStats describes one address of an origin.
type AddressStats struct {
	// Addr is an IP address and port.
	Addr string `json:"addr"`
	// State is "healthy", "silent", "ejected", "returning" or "removed".
	State string `json:"state"`
	// Conns and InFlight count its connections and the requests on them.
	Conns    int `json:"conns"`
	InFlight int `json:"in_flight"`
	// Requests counts the attempts sent to it.
	Requests uint64 `json:"requests"`
	// Latency is the recent time to a reply's head, or zero if unknown.
	Latency time.Duration `json:"latency_ns"`
	// ErrorRate is the share of its attempts in the last 15 to 30 s that got a 5xx or a
	// 429, failed, or were given up later than replies come. A failed dial counts as one.
	ErrorRate float64 `json:"error_rate"`
	// Trouble says in plain words why it is set aside, cannot be reached or seems to
	// hang. It is empty if none of those is so. The wording may change.
	Trouble string `json:"trouble,omitempty"`
}

// Decision is a choice that the transport has made about an origin.
type Decision struct {
	// Topic is a fixed word, such as "protocol", "salvage" or "balancing".
	Topic string `json:"topic"`
	// Choice and Reason are plain words for people. The wording may change.
	Choice string `json:"choice"`
	Reason string `json:"reason"`
}
