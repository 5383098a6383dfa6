package inbound

import (
	"io"
	"sync"
	"time"

	"evenkeel.example/evenkeel/internal/h1wire"
)

// lateAfter is when a reply is late enough to be worth a watch on its caller. A
// quick reply is spared the goroutine and its system calls. It is less than the
// transport itself waits before it tells a server of a cancel.
const lateAfter = 20 * time.Millisecond

const (
	// A caller that ends its side within halfCloseTime of the watch's start has done
	// so along with its request, as nc does, and may still want the reply. One that
	// ends it later has given up.
	halfCloseTime = 20 * time.Millisecond
	// doubtTime is how long such a caller is kept if nothing can be sent to find
	// out. It is also the longest pause between two looks for its reset.
	doubtTime = time.Second
)

// A hangUpWatch cancels a request whose HTTP/1 caller hangs up. It reads the
// connection to find out, and so begins only once the body has been read too.
type hangUpWatch struct {
	source *source
	outlet *outlet
	in     *h1wire.Input // It belongs to the watch while that runs.
	timer  *time.Timer

	running sync.WaitGroup

	mu      sync.Mutex // It guards the fields below.
	scope   *Scope     // It is nil between requests.
	late    bool
	hasRead bool // The body has been read to its end.
	started bool
	ended   chan struct{} // Unless it is nil, end closes it.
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
	began := time.Now()
	for w.in.Buffered() < w.in.Size {
		if err := w.in.Fill(); h1wire.IsInterruption(err) {
			return
		} else if err != nil {
			if err != io.EOF || time.Since(began) > halfCloseTime || w.awaitReset() {
				scope.Cancel(errCallerGone)
			}
			return
		}
	}
}

// awaitReset reports whether a caller that has ended its sending side proves to be
// gone before the request ends.
func (w *hangUpWatch) awaitReset() bool {
	ended := make(chan struct{})
	w.mu.Lock()
	started := w.started
	if started {
		w.ended = ended
	}
	w.mu.Unlock()
	if !started {
		return false
	}
	sent, began := w.outlet.probe(), time.Now()
	for pause := time.Millisecond; !w.outlet.isReset(); pause = min(2*pause, doubtTime) {
		if time.Since(began) >= doubtTime && !sent() {
			break
		}
		select {
		case <-time.After(pause):
		case <-ended:
			return false
		}
	}
	return true
}

// end takes the input back, and reports whether the reply was late. It may be repeated.
func (w *hangUpWatch) end() (late bool) {
	w.timer.Stop()
	w.mu.Lock()
	started, late := w.started, w.late
	w.scope, w.started = nil, false
	if w.ended != nil {
		close(w.ended)
		w.ended = nil
	}
	w.mu.Unlock()
	if started {
		w.source.interrupt()
		w.running.Wait()
		w.source.resume()
	}
	return late
}
