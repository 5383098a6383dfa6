// Package h3 adds HTTP/3 to an evenkeel.Transport:
//
//	transport := &evenkeel.Transport{HTTP3: h3.New()}
//
// Requests stay on TCP until a server has offered HTTP/3 in an Alt-Svc header
// and a QUIC connection to it has been proven. They go back to TCP where QUIC is
// blocked, fails or is slower, and Transport.Stats says which is in use and why.
//
// Only programs that import this package link quic-go.
package h3

import (
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	engine "evenkeel.example/evenkeel/internal/h3"
)

// An Option changes where HTTP/3 is used. The zero value changes nothing.
type Option struct{ apply func(*exchange.QUIC) }

// New returns the value for Transport.HTTP3. Many transports may share it.
func New(options ...Option) evenkeel.HTTP3 {
	q := exchange.QUIC{Dial: engine.Dial, Known: map[string]string{}}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&q)
		}
	}
	return evenkeel.HTTP3(exchange.Seal(q))
}

// Always uses HTTP/3 wherever it is offered and works, even on a clean, short
// path, where TCP costs less CPU, and where replies come sooner on TCP.
func Always() Option {
	return Option{func(q *exchange.QUIC) { q.Always = true }}
}

// Origin says that an origin, such as "https://api.example.com" or
// "https://10.0.0.7:8443", speaks HTTP/3 on the UDP port of the same number. Its
// Alt-Svc headers are then ignored. It must still be reachable over TCP.
//
// It fails for anything but "https://", a host and an optional port.
func Origin(origin string) (Option, error) {
	host, port, ok := splitOrigin(origin)
	if !ok {
		return Option{}, fmt.Errorf("h3: origin %q is not of the form https://host[:port]", origin)
	}
	return Option{func(q *exchange.QUIC) { q.Known[net.JoinHostPort(host, port)] = port }}, nil
}

func splitOrigin(origin string) (host, port string, ok bool) {
	u, err := url.Parse(origin)
	if err != nil || u.Scheme != "https" || u.User != nil || u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "" {
		return "", "", false
	}
	host, port = dial.HostPort(u)
	n, err := strconv.ParseUint(port, 10, 16)
	return strings.ToLower(host), port, err == nil && n != 0 && host != "" && !strings.Contains(host, "*")
}
