// Package telemetry tells of the proxy's work: the access log, Prometheus
// metrics, and metrics and spans by OTLP.
package telemetry

import (
	"strconv"
	"time"
)

// Entry is what happened to one request, and a line of the access log. It has
// no query, and only the headers that the config names, since either may hold a credential.
type Entry struct {
	Time     time.Time `json:"time"`
	Listener string    `json:"listener"`
	Route    string    `json:"route,omitempty"`
	Peer     string    `json:"peer,omitempty"`
	Caller   string    `json:"caller,omitempty"`
	Method   string    `json:"method"`
	Host     string    `json:"host"`
	Path     string    `json:"path"`
	Protocol string    `json:"protocol"`
	Status   int       `json:"status"`
	Reason   string    `json:"reason,omitempty"`
	BytesIn  int64     `json:"bytes_in"`
	BytesOut int64     `json:"bytes_out"`
	TraceID  string    `json:"trace_id,omitempty"`

	RequestID string            `json:"request_id,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`

	Duration     Millis `json:"duration_ms"`
	AuthTime     Millis `json:"auth_ms"`
	QueueTime    Millis `json:"queue_ms"`
	ConnectTime  Millis `json:"connect_ms"`
	UpstreamTime Millis `json:"upstream_ms"`

	Upstream         string `json:"upstream,omitempty"`
	UpstreamAddress  string `json:"upstream_address,omitempty"`
	UpstreamProtocol string `json:"upstream_protocol,omitempty"`
	Attempts         int    `json:"attempts"`
}

// Millis is a duration that is logged in milliseconds.
type Millis time.Duration

func (m Millis) value() float64 { return float64(m) / float64(time.Millisecond) }

// MarshalJSON keeps microseconds.
func (m Millis) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, m.value(), 'f', 3, 64), nil
}
