package load

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

// A Sender makes the requests of one plan, from many goroutines at once.
type Sender interface {
	Send(*Call) Reply
}

// A Call is one request of a plan.
type Call struct {
	// Number counts from zero, and URL is an index into [Plan.URLs].
	Number, URL int
	// Deadline is zero if there is none.
	Deadline time.Time
	// Buffer is for reading the reply into.
	Buffer []byte
}

// A Reply is what came of a [Call].
type Reply struct {
	// Protocol is the major version of HTTP, and Bytes the length of the body.
	Status, Protocol, Bytes int
	// Unread is true if the plan asked for the body to be left.
	Unread bool
	Err    error
}

// roundTripSender does for each request what a program must: it makes a
// context, a request and a body. All else is made once.
type roundTripSender struct {
	Request
	transport http.RoundTripper
	client    *http.Client // It is nil unless ClientTimeout is set.
	base      context.Context
	templates []*http.Request
	body      []byte
}

func newRoundTripSender(plan *Plan, transport http.RoundTripper) (Sender, error) {
	s := &roundTripSender{Request: plan.Request, transport: transport, base: context.Background()}
	s.body = make([]byte, s.BodyBytes)
	if s.ClientTimeout {
		s.client = &http.Client{Transport: transport, Timeout: plan.Deadline}
	}
	if plan.TraceDials {
		s.base = httptrace.WithClientTrace(s.base, &httptrace.ClientTrace{ConnectDone: func(_, _ string, err error) {
			if err == nil {
				plan.Setup.dialed()
			}
		}})
	}
	for _, url := range plan.URLs {
		req, err := http.NewRequest(s.Method, url, nil)
		if err != nil {
			return nil, err
		}
		if s.Header != nil {
			req.Header, req.Host = s.Header, cmp.Or(s.Header.Get("Host"), req.Host)
		}
		if s.BodyBytes > 0 && !s.UnknownLength {
			req.ContentLength = int64(s.BodyBytes)
			req.GetBody = func() (io.ReadCloser, error) { return s.newBody(), nil }
		}
		s.templates = append(s.templates, req)
	}
	return s, nil
}

func (s *roundTripSender) newBody() io.ReadCloser {
	if s.UnknownLength {
		return io.NopCloser(struct{ io.Reader }{bytes.NewReader(s.body)})
	}
	return io.NopCloser(bytes.NewReader(s.body)) // http.NewRequest would give the same body.
}

func (s *roundTripSender) Send(c *Call) Reply {
	ctx := s.base
	if s.client == nil && !c.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.Deadline)
		defer cancel()
	}
	req := s.templates[c.URL].WithContext(ctx)
	if s.BodyBytes > 0 {
		req.Body = s.newBody()
	}
	if s.Numbered {
		req.Header = req.Header.Clone()
		req.Header[server.NumberHeader] = []string{strconv.Itoa(c.Number)}
	}

	var resp *http.Response
	var err error
	if s.client != nil {
		resp, err = s.client.Do(req)
	} else {
		resp, err = s.transport.RoundTrip(req)
	}
	if err != nil {
		return Reply{Err: err}
	}
	defer resp.Body.Close()
	reply := Reply{Status: resp.StatusCode, Protocol: resp.ProtoMajor}
	reply.Unread = s.UnreadEvery > 0 && c.Number%s.UnreadEvery == s.UnreadEvery-1
	for !reply.Unread && err == nil {
		var n int
		n, err = resp.Body.Read(c.Buffer)
		reply.Bytes += n
	}
	if err != io.EOF {
		reply.Err = err
	}
	return reply
}

func (s *roundTripSender) stats() *evenkeel.Stats {
	if t, ok := s.transport.(interface{ Stats() evenkeel.Stats }); ok {
		return new(t.Stats())
	}
	return nil
}
