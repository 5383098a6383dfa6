package pool

import (
	"cmp"
	"time"
)

// Step is a part of a conn's set-up.
type Step uint8

// The steps. Queued is none of them.
const (
	Queued Step = iota
	DNS
	Connect
	TLS
)

// Wait says what a request waited for.
type Wait struct {
	// In is the time spent in each step, but for Queued.
	In [TLS + 1]time.Duration
	// Step is the one at which a failed wait ended.
	Step Step
}

// steps are the times at which the steps of one set-up began, or zero.
type steps [TLS + 1]time.Time

// explain lays a wait against the set-up that it depended on: the one that made
// its conn, or if it got none, the one that was most likely to.
func explain(w *waiter, p *path, now time.Time) (wait Wait) {
	var began steps
	end := now
	switch c := w.lease.Conn; {
	case c != nil:
		began, end = c.setup, c.madeAt
	case len(w.dials) > 0:
		began = w.dials[0].steps
	case w.failure != nil:
		began, end = w.failure.steps, w.failure.endedAt
	case len(p.addrs.all) == 0:
		began[DNS] = p.addrs.askedAt
	case p.dials.len() > 0 && p.conns.all.len == 0:
		began = cmp.Or(p.dials.overdue.oldest(), p.dials.timely.oldest()).steps
	}
	for step := TLS; step > Queued; step-- {
		if began[step].IsZero() {
			continue
		}
		wait.Step = max(wait.Step, step)
		wait.In[step] = max(min(end.Sub(began[step]), end.Sub(w.since)), 0)
		end = began[step]
	}
	return wait
}
