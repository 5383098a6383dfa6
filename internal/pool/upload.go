package pool

import (
	"fmt"
	"time"

	"evenkeel.example/evenkeel/internal/tune"
)

// uploads is what an origin knows about carrying large bodies.
type uploads struct {
	mayUseHTTP1 bool  // The user's settings allow it.
	window      int64 // The server grants one body so much.
	known       bool  // The window has been learned, or guessed.
	// noHTTP1 is set when the server does not select HTTP/1.1 although that alone is offered.
	noHTTP1 tune.Expiring[bool]
	// noChunks is set when it refuses a body of unknown length there.
	noChunks tune.Expiring[bool]
	bodies   tune.Bodies
}

const (
	// settleWait bounds the wait for a server's settings, past the conn's set-up.
	settleWait = time.Second
	// refusalLife is how long HTTP/1.1 is not offered again.
	refusalLife = 10 * time.Minute
)

// guessWindow stops bodies from waiting for settings that did not come.
func (u *uploads) guessWindow() {
	if !u.known {
		u.known, u.window = true, tune.SmallBody
	}
}

// route chooses the lane for a large body at an origin that may speak HTTP/2.
func (u *uploads) route(fx *effects, body tune.Upload, rtt time.Duration) lane {
	if !u.known {
		return undecided
	}
	l, choice := bulkHTTP2, "large bodies get an HTTP/2 connection of their own"
	switch body.Route(u.window, rtt, u.takesHTTP1(fx.now, body)) {
	case tune.Shared:
		return general
	case tune.OwnHTTP1:
		l, choice = bulkHTTP1, "large bodies go on HTTP/1.1"
	}
	reason := fmt.Sprintf("the server's window is %d KiB, and a round trip takes %v", (u.window+512)>>10, rounded(rtt))
	*fx.notes.on(aboutUploads) = note{choice: choice, reason: reason}
	return l
}

func (u *uploads) takesHTTP1(now time.Time, body tune.Upload) bool {
	return u.mayUseHTTP1 && !u.noHTTP1.Get(now) && (body.Size >= 0 || !u.noChunks.Get(now))
}

// MayMoveUnsized reports whether a bulk upload of unknown length might go on HTTP/1.1.
func (o *Origin) MayMoveUnsized() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	u, body := &o.waiters.uploads, tune.Upload{Size: -1, MayLeave: true}
	throttled := !u.known || body.Route(u.window, max(o.tcp.echo.Value(), o.tcp.rtt.Value()), true) == tune.OwnHTTP1
	return throttled && u.takesHTTP1(time.Now(), body)
}

// Moved reports whether the request is on HTTP/1.1 only for the sake of its body.
func (l *Lease) Moved() bool { return l.Conn.lane == bulkHTTP1 }

// MoveRefused keeps such bodies on HTTP/2 for a while.
func (o *Origin) MoveRefused(r tune.Refusal) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if u := &o.waiters.uploads; r == tune.NoChunks {
		u.noChunks.Set(time.Now(), refusalLife, true)
	} else {
		u.noHTTP1.Set(time.Now(), refusalLife, true)
	}
}
