package inbound

import (
	"sync"
	"time"

	"evenkeel.example/evenkeel/internal/h1wire"
)

// lateAfter is when a reply is late enough to be worth a watch on its caller. A
// quick reply is spared the goroutine and its system calls. It is less than the
// transport itself waits before it tells a server of a cancel.
const lateAfter = 20 * time.Millisecond

// A hangUpWatch cancels a request whose HTTP/1 caller hangs up. It reads the
// connection to find out, and so begins only once the body has been read too.
type hangUpWatch struct {
	source *source
	in     *h1wire.Input // It belongs to the watch while that runs.
	timer  *time.Timer

	running sync.WaitGroup

	mu      sync.Mutex // It guards the fields below.
	scope   *Scope     // It is nil between requests.
	late    bool
	hasRead bool // The body has been read to its end.
	started bool
}

// begin is for each request, and end must follow it.
func (w *hangUpWatch) begin(scope *Scope, bodyless bool) {
	w.mu.Lock()
	w.scope, w.late, w.hasRead, w.started = scope, false, bodyless, false
	w.mu.Unlock()
	if w.timer == nil {
		w.timer = time.AfterFunc(lateAfter, w.becomeLate)
	} else {
		w.timer.Reset(lateAfter)
	}
}

func (w *hangUpWatch) becomeLate() {
	if scope := w.note(&w.late); scope != nil {
		w.run(scope)
	}
}

// bodyEnded gives the input up to the watch.
func (w *hangUpWatch) bodyEnded() {
	if scope := w.note(&w.hasRead); scope != nil {
		go w.run(scope)
	}
}

// note sets one of the two conditions, and returns the scope if the watch is now to run.
func (w *hangUpWatch) note(condition *bool) *Scope {
	w.mu.Lock()
	defer w.mu.Unlock()
	*condition = true
	if w.scope == nil || !w.late || !w.hasRead || w.started {
		return nil
	}
	w.started = true
	w.running.Add(1)
	return w.scope
}

// run ends with the connection or the request, or once a buffer is full of later
// requests. It keeps what it reads.
func (w *hangUpWatch) run(scope *Scope) {
	defer w.running.Done()
	w.source.limit(time.Time{})
	for w.in.Buffered() < w.in.Size {
		if err := w.in.Fill(); h1wire.IsInterruption(err) {
			return
		} else if err != nil {
			scope.Cancel(errCallerGone)
			return
		}
	}
}

// end takes the input back, and reports whether the reply was late. It may be repeated.
func (w *hangUpWatch) end() (late bool) {
	w.timer.Stop()
	w.mu.Lock()
	started, late := w.started, w.late
	w.scope, w.started = nil, false
	w.mu.Unlock()
	if started {
		w.source.interrupt()
		w.running.Wait()
		w.source.resume()
	}
	return late
}
