package pool

import (
	"cmp"
	"net/http"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// Result is how an attempt went, as far as it tells of the server's health.
type Result struct {
	Outcome  exchange.Outcome
	Status   int
	TimedOut bool
	// Lost is a failure that the caller did not bring about.
	Lost bool
	// These are from the reply's headers, where HTTP/3 may be used.
	Length int64
	AltSvc []string
	Age    time.Duration
}

// Report tells the pool what RoundTrip returned.
func (l *Lease) Report(r Result) {
	c := l.Conn
	o, a := c.origin, c.addr
	now := o.lock()
	defer o.unlock()
	took := now.Sub(l.at)
	switch {
	case r.Outcome == exchange.Answered:
		if c.lane == general {
			o.reply.Add(took)
			if o.config.Hedge || o.mux.loss.Lossy {
				o.replies.Add(took)
			}
			o.observe(a, took, r.Status, now)
		}
		if l.WasIdle && c.protocol == exchange.HTTP1 {
			o.hangUp.Survived(l.IdleTime)
		}
		o.heard(c, now)
	case r.TimedOut:
		if took > min(a.latency.Value(), o.reply.Value()) && c.lane == general { // a shorter deadline says nothing of the server
			o.observe(a, took, 0, now)
			o.failed(a, now)
		}
	case r.Outcome == exchange.Stale || r.Outcome == exchange.Unanswered || r.Outcome == exchange.Unsent:
		if l.WasIdle && c.protocol == exchange.HTTP1 && (r.Outcome != exchange.Unanswered || took < 2*o.roundTrip()+hangUpRace) {
			o.hangUp.Closed(now, l.IdleTime)
		}
		if r.Outcome != exchange.Stale {
			o.failed(a, now)
		}
	case r.Outcome == exchange.Refused && l.guessed:
	case r.Lost: // refused or reset, and so quickly that the address would look like the best
		if c.lane == general {
			o.observe(a, took, http.StatusServiceUnavailable, now)
		}
		o.failed(a, now)
	}
	if home := cmp.Or(o.home, o); home.alt != nil {
		home.judgeQUIC(l, r, took, now)
	}
}

// A conn that fails within hangUpRace of a round trip was being closed already.
const hangUpRace = 50 * time.Millisecond

// Retry asks whether a failed attempt may be followed by another. One that the
// server did not process is free; the others come out of the origin's budget.
func (o *Origin) Retry(free bool) bool {
	o.lock()
	defer o.unlock()
	if !free && !o.retries.Spend(tune.Retries) {
		o.counts.RetriesDenied++
		return false
	}
	o.counts.Retries++
	return true
}

// Hedge asks whether a second copy of a request may be sent.
func (o *Origin) Hedge() bool {
	o.lock()
	defer o.unlock()
	if !o.hedges.Spend(tune.Hedges) {
		return false
	}
	o.counts.Hedges++
	return true
}

// HedgeWon records that the second copy was answered first.
func (o *Origin) HedgeWon() {
	o.lock()
	defer o.unlock()
	o.counts.HedgesWon++
}
