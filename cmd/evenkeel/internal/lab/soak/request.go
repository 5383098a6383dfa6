package soak

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel"
)

const (
	// shortTimeout ends a request that a fault has left without an answer.
	shortTimeout = 1500 * time.Millisecond
	// hangTimeout is a limit that only a hang reaches, however loaded the machine.
	hangTimeout = time.Minute
)

// A stream is a request body that the transport cannot see into.
type stream struct {
	io.Reader
	open *atomic.Int64
}

func (s stream) Close() error {
	s.open.Add(-1)
	return nil
}

func (c *caller) build(ctx context.Context, to origin, name string, o *script) *http.Request {
	var body io.Reader
	if o.source != noBody {
		body = bytes.NewReader(o.upload)
	}
	if o.source == streamed || o.source == unsized {
		c.openBodies.Add(1)
		body = stream{body, &c.openBodies}
	}
	url := "http://" + to.name + "/?" + name
	if to.secure() {
		url = "https" + url[len("http"):]
	}
	req, err := http.NewRequestWithContext(ctx, o.method, url, body)
	if err != nil {
		panic(err) // Every part of the request is ours, and valid.
	}
	switch o.source {
	case streamed:
		req.ContentLength = int64(len(o.upload))
	case unsized:
		req.Trailer = http.Header{idField: {name}}
	}
	if o.keyed {
		req.Header.Set("Idempotency-Key", name)
	}
	if o.expect {
		req.Header.Set("Expect", "100-continue")
	}
	return req
}

// request carries out one script, and returns the protocol of a whole reply or zero.
func (c *caller) request(to origin, id uint64, buffer []byte) (protocol int) {
	o, name := newScript(c.plan.Seed, id, to.faultFree), strconv.FormatUint(id, 10)
	limit := shortTimeout
	switch {
	case o.ending == expire:
		limit = o.after
	case to.faultFree:
		limit = hangTimeout
	}
	ctx, leave := context.WithTimeout(context.Background(), limit)
	defer leave()
	var record evenkeel.Record
	if o.record {
		ctx = evenkeel.WithRecord(ctx, &record)
	}
	send := c.transports[to.through].RoundTrip
	switch o.ending {
	case cancel:
		time.AfterFunc(o.after, leave)
	case clientTimeout:
		send = (&http.Client{Transport: c.transports[to.through], Timeout: o.after}).Do
	}

	resp, err := send(c.build(ctx, to, name, &o))
	if err == nil {
		var whole bool
		whole, err = c.check(resp, to, name, &o, buffer)
		if whole {
			return resp.ProtoMajor
		}
	} else if o.record && record.Summary().Delivery == evenkeel.NotProcessed {
		c.mu.Lock()
		c.unprocessed = append(c.unprocessed, id)
		c.mu.Unlock()
	}
	if err != nil && to.faultFree && (o.ending == readWhole || o.ending == closeEarly) {
		c.unexplained.add("%s %d to %s failed with no fault: %v", o.method, id, to.name, err)
	}
	return 0
}

// check reads as much of a reply as the script says, and closes it.
func (c *caller) check(resp *http.Response, from origin, name string, o *script, buffer []byte) (whole bool, err error) {
	defer resp.Body.Close()
	if got := resp.Header.Get(idField); got != from.name+name || resp.StatusCode != http.StatusOK {
		c.wrong.add("request %s to %s got %q for %q by %s", name, from.name, resp.Status, got, resp.Proto)
		return false, nil
	}
	body, want := io.Reader(resp.Body), o.reply
	switch o.ending {
	case closeEarly:
		want = want[:len(want)/3]
		body = io.LimitReader(body, int64(len(want)))
	case closeElsewhere:
		time.AfterFunc(o.after/4, func() { resp.Body.Close() })
	}
	n, same, err := matches(body, want, buffer)
	whole = err == nil && o.ending != closeEarly
	if !same || err == nil && n != len(want) || whole && o.framing == chunked && resp.Trailer.Get("Last") != name {
		c.wrong.add("reply %s from %s by %s had %d good bytes of %d, and the trailer %v",
			name, from.name, resp.Proto, n, len(want), resp.Trailer)
		return false, nil
	}
	return whole, err
}
