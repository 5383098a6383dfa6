package scenario

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// crowdSize is enough callers to queue a quarter of a second of work in the
// admit scenario, which is far past its deadline.
const crowdSize = 1000

// crowd stands for many independent callers. Each has its own connection, made
// before the run, and waits for its reply however late. One transport would not
// do: its pool either holds the excess back or collapses under its own dials,
// and then the server is not offered the load at all.
var crowd = load.NewClient("crowd", func(p *load.Plan) (load.Sender, error) {
	target, err := url.Parse(p.URLs[0])
	if err != nil {
		return nil, err
	}
	transport, ok := load.HTTP1.Transport(p.Setup).(*http.Transport)
	if !ok {
		return nil, errors.New("a crowd needs net/http's transport")
	}
	c := &callers{target: target, idle: make(chan *http.ClientConn, crowdSize)}
	for i := range crowdSize {
		conn, err := transport.NewClientConn(context.Background(), target.Scheme, target.Host)
		if err != nil {
			return nil, err
		}
		c.idle <- conn
		if i == 0 { // A reply brings the session ticket that speeds up the rest.
			if reply := c.Send(nil); reply.Err != nil {
				return nil, reply.Err
			}
		}
	}
	return c, nil
})

type callers struct {
	target *url.URL
	idle   chan *http.ClientConn
}

func (c *callers) Send(*load.Call) load.Reply {
	var conn *http.ClientConn
	select {
	case conn = <-c.idle:
	default: // Every caller is still waiting for an earlier reply.
		return load.Reply{Err: context.DeadlineExceeded}
	}
	defer func() { c.idle <- conn }()
	resp, err := conn.RoundTrip(&http.Request{Method: http.MethodGet, URL: c.target, Header: http.Header{}})
	if err != nil {
		return load.Reply{Err: err}
	}
	defer resp.Body.Close()
	n, err := io.Copy(io.Discard, resp.Body)
	return load.Reply{Status: resp.StatusCode, Protocol: resp.ProtoMajor, Bytes: int(n), Err: err}
}
