package evenkeel

import (
	"net/http"
	"net/http/httptrace"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/pool"
)

// recorder writes one request into a Record. A nil recorder does nothing, and
// so does one whose Record has passed to a later request.
type recorder struct {
	record  *Record
	request int
	settled Delivery // by the attempts that are over; guarded by record.mu
}

func (r *Record) begin(req *http.Request) *recorder {
	if r == nil {
		return nil
	}
	w := &recorder{record: r, settled: NotProcessed}
	if req.Response != nil {
		w.settled = MaybeProcessed // the request that was redirected has had its effect
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.request++
	w.request, r.since, r.summary = r.request, time.Now(), Summary{Delivery: w.settled, Phase: PhaseQueued}
	return w
}

// update brings the current phase's time up to now, and then applies change.
func (w *recorder) update(change func(*Summary)) {
	r := w.record
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.request != w.request || r.since.IsZero() {
		return
	}
	now := time.Now()
	r.summary.add(now.Sub(r.since))
	r.since = now
	change(&r.summary)
}

var phases = [...]Phase{pool.Queued: PhaseQueued, pool.DNS: PhaseDNS, pool.Connect: PhaseConnect, pool.TLS: PhaseTLS}

// waited follows Acquire, whether or not that gave a conn.
func (w *recorder) waited(lease *pool.Lease) {
	if w == nil {
		return
	}
	conn, wait, reused := lease.Conn, lease.Wait, lease.Reused
	var addr string
	if conn != nil {
		addr = conn.RemoteAddr()
	}
	w.update(func(s *Summary) {
		s.DNS += wait.In[pool.DNS]
		s.Connect += wait.In[pool.Connect]
		s.TLS += wait.In[pool.TLS]
		s.Queued = max(s.Queued-wait.In[pool.DNS]-wait.In[pool.Connect]-wait.In[pool.TLS], 0)
		s.Phase = phases[wait.Step]
		if conn != nil {
			s.Attempts++
			s.Phase, s.Delivery, s.Reused = PhaseSending, MaybeProcessed, reused
			s.Addr, s.Protocol, s.ProtocolReason = addr, conn.Protocol().String(), conn.Why()
		}
	})
}

// trace adds the two hooks that divide an attempt into its phases.
func (w *recorder) trace(theirs *httptrace.ClientTrace) *httptrace.ClientTrace {
	if w == nil {
		return theirs
	}
	ours := new(httptrace.ClientTrace)
	if theirs != nil {
		*ours = *theirs
	}
	wrote, got := ours.WroteRequest, ours.GotFirstResponseByte
	ours.WroteRequest = func(info httptrace.WroteRequestInfo) {
		w.update(func(s *Summary) {
			if s.Phase == PhaseSending && info.Err == nil {
				s.Phase = PhaseWaiting
			}
		})
		if wrote != nil {
			wrote(info)
		}
	}
	ours.GotFirstResponseByte = func() {
		w.update(func(s *Summary) {
			if s.Phase == PhaseWaiting {
				s.Phase = PhaseReceiving
			}
		})
		if got != nil {
			got()
		}
	}
	return ours
}

func (w *recorder) attempted(outcome exchange.Outcome) {
	if w == nil {
		return
	}
	w.update(func(s *Summary) {
		switch {
		case outcome == exchange.Answered:
			w.settled, s.Phase = Answered, PhaseReceiving
		case outcome == exchange.Stale:
			s.Attempts--
		case !outcome.Unprocessed():
			w.settled = MaybeProcessed
		}
		s.Delivery = w.settled
	})
}

// retrying puts the request back in the queue.
func (w *recorder) retrying() {
	if w == nil {
		return
	}
	w.update(func(s *Summary) {
		if w.settled == Answered { // with a 421, which says that nothing was done
			w.settled = NotProcessed
		}
		s.Phase, s.Delivery = PhaseQueued, w.settled
	})
}

// hedged records a second copy, and its reply and conn if it won.
func (w *recorder) hedged(won *http.Response, conn *pool.Conn) {
	if w == nil {
		return
	}
	var addr string
	if won != nil {
		addr = conn.RemoteAddr()
	}
	w.update(func(s *Summary) {
		s.Attempts++
		s.Hedged = true
		if won != nil {
			s.Delivery, s.Phase = Answered, PhaseReceiving
			s.Addr, s.Protocol, s.ProtocolReason = addr, conn.Protocol().String(), conn.Why()
		} else if s.Delivery == NotProcessed {
			s.Delivery = MaybeProcessed
		}
	})
}

// end stops the clock. A request that did not end well stays in its phase.
func (w *recorder) end(well bool) {
	if w == nil {
		return
	}
	w.update(func(s *Summary) {
		w.record.since = time.Time{}
		if well {
			s.Phase = PhaseDone
		}
	})
}
