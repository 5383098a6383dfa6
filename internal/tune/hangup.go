package tune

import "time"

const (
	// A close sooner than leastHangUp after a reply says nothing of an idle limit.
	leastHangUp = 100 * time.Millisecond
	// hangUpLife ends a limit that the server has not shown again.
	hangUpLife = 10 * time.Minute
)

// HangUp learns how long an origin lets a conn sit idle, so that no request is
// written just as the server closes. The limit lies between alive and dead.
type HangUp struct {
	alive    time.Duration // A conn has survived being idle for so long.
	dead     time.Duration // One has not survived this long. It is zero if none is known.
	closes   int           // The server has hung up on so many separate occasions.
	closedAt time.Time
}

// Survived records a conn that was open after being idle for so long.
func (h *HangUp) Survived(idle time.Duration) {
	if idle > h.dead {
		h.dead, h.closes = 0, 0
	}
	h.alive = max(h.alive, idle)
}

// Closed records a conn that the server was found to have closed.
func (h *HangUp) Closed(now time.Time, idle time.Duration) {
	if idle < leastHangUp {
		return
	}
	if now.Sub(h.closedAt) > idle/2 { // A restart closes many at once, and counts as one.
		h.closes++
	}
	if idle < h.dead/2 {
		h.closes = 1 // It does not fit the others.
	}
	if h.dead == 0 || idle < h.dead {
		h.dead = idle
	}
	if h.alive > h.dead {
		h.alive = 0
	}
	h.closedAt = now
}

// Limit is the idle time from which a conn is unsafe, or zero if none is known.
func (h *HangUp) Limit(now time.Time, rtt time.Duration) time.Duration {
	if h.closes < 2 || now.Sub(h.closedAt) > hangUpLife {
		return 0
	}
	return max(h.alive-h.alive/6-rtt, h.dead/2)
}

// HintLimit is the idle time to allow under a Keep-Alive timeout. The server's
// clock started half a round trip before ours, and our request needs the rest.
func HintLimit(hint, rtt time.Duration) time.Duration {
	return max(hint-min(hint/4, time.Second)-rtt, hint/4)
}
