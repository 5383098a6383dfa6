package pool

import (
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// uploads is what an origin knows about carrying large bodies.
type uploads struct {
	known   bool  // window is
	window  int64 // that the server grants one body
	noHTTP1 bool  // the server did not select HTTP/1.1 when that alone was offered
	bodies  tune.Bodies
}

// giveUp stops bodies from waiting for settings that did not come.
func (u *uploads) giveUp() {
	if !u.known {
		u.known, u.window = true, tune.SmallBody
	}
}

// settleWait bounds the wait for a server's settings, past the conn's set-up.
const settleWait = time.Second

func (o *Origin) uploadPath(u tune.Upload) tune.Path {
	http1 := o.key.TLS && o.key.Protocols&exchange.HTTP1 != 0 && !o.uploads.noHTTP1 && !o.config.OwnTLS
	return u.Route(o.uploads.window, max(o.echo.Value(), o.rtt.Value()), http1)
}

func (o *Origin) uploadLane(u tune.Upload) lane {
	switch {
	case o.speaks == exchange.HTTP1:
		return general
	case !o.uploads.known:
		return undecided
	}
	return [...]lane{tune.Shared: general, tune.OwnHTTP2: bulkHTTP2, tune.OwnHTTP1: bulkHTTP1}[o.uploadPath(u)]
}

// routeUploads moves the bodies that waited to learn about the server.
func (o *Origin) routeUploads(now time.Time) {
	q := &o.queues[undecided]
	if q.len > 0 && len(o.conns) > 0 {
		if until := o.conns[0].madeAt.Add(settleWait); now.Before(until) {
			o.wake(now, until)
		} else {
			o.uploads.giveUp()
		}
	}
	if o.uploads.known || o.speaks == exchange.HTTP1 {
		o.reroute(undecided, now)
	}
	if o.uploads.noHTTP1 {
		o.reroute(bulkHTTP1, now)
	}
}

func (o *Origin) reroute(l lane, now time.Time) {
	for q := &o.queues[l]; q.len > 0; {
		o.move(q.oldest, o.uploadLane(q.oldest.want.Upload), now)
	}
}

// Look judges a body. ok is false if every body goes the same
// way, because the origin speaks HTTP/1.1.
func (o *Origin) Look(kind tune.Kind, stored bool) (look tune.Look, ok bool) {
	o.lock()
	defer o.unlock()
	return o.uploads.bodies.Look(kind, stored), o.speaks != exchange.HTTP1 || o.alt != nil
}

// BodyEnded teaches Look: see tune.Bodies.Ended.
func (o *Origin) BodyEnded(kind tune.Kind, sent int64, whole bool) {
	o.lock()
	defer o.unlock()
	o.uploads.bodies.Ended(kind, sent, whole, o.uploads.window)
}
