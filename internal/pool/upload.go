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
	bodies  tune.Bodies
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
	switch body.Route(u.window, rtt, u.mayUseHTTP1 && !u.noHTTP1.Get(fx.now)) {
	case tune.Shared:
		return general
	case tune.OwnHTTP1:
		l, choice = bulkHTTP1, "large bodies go on HTTP/1.1"
	}
	reason := fmt.Sprintf("the server's window is %d KiB, and a round trip takes %v", (u.window+512)>>10, rounded(rtt))
	fx.notes[aboutUploads] = note{choice: choice, reason: reason}
	return l
}
