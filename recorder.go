package evenkeel

import (
	"net/http"
	"net/http/httptrace"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/pool"
)

// recorder writes one request into a Record's summary. A nil recorder does
// nothing, and so does one whose Record has passed to a later request.
type recorder struct {
	record  *Record
	request int
}

func (r *Record) begin(req *http.Request) *recorder {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if req.Response != nil {
		r.sent++ // The request that was redirected may have gone through another transport.
	}
	r.request++
	r.since, r.summary = time.Now(), Summary{Delivery: NotProcessed, Phase: PhaseQueued}
	return &recorder{record: r, request: r.request}
}

// countSent adds one before an attempt, and takes it back if the attempt proves
// to have had no effect. It counts for every request, not only the latest.
func (r *Record) countSent(n int) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent += n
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
			s.Phase, s.Reused = PhaseSending, reused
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
		switch outcome {
		case exchange.Answered:
			s.Delivery, s.Phase = Answered, PhaseReceiving
		case exchange.Stale:
			s.Attempts--
		}
	})
}

// retrying puts the request back in the queue.
func (w *recorder) retrying() {
	if w == nil {
		return
	}
	w.update(func(s *Summary) { s.Phase, s.Delivery = PhaseQueued, NotProcessed })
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
		}
	})
}

// end stops the clock. A request that failed, and so has a cause, stays in its phase.
func (w *recorder) end(cause exchange.Cause) {
	if w == nil {
		return
	}
	w.update(func(s *Summary) {
		w.record.since = time.Time{}
		s.Cause = Cause(cause.String())
		if cause == 0 {
			s.Phase = PhaseDone
		}
	})
}

// GzipFailed implements message.GzipObserver. By now the compressed bytes may
// have ended well, or with a cause of their own.
func (w *recorder) GzipFailed() {
	if w == nil {
		return
	}
	w.end(exchange.CauseProtocol)
	r := w.record
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.request == w.request && r.summary.Cause == "" {
		r.summary.Phase, r.summary.Cause = PhaseReceiving, CauseProtocol
	}
}
