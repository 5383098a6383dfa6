package tune

import "time"

// A close sooner than this after a reply says nothing of an idle limit.
const leastHangUp = 100 * time.Millisecond

// HangUp learns how long an origin lets a conn sit idle, so that no request is
// written just as the server closes. The limit lies between alive and dead.
type HangUp struct {
	alive   time.Duration // the longest idle time that a conn has survived
	dead    time.Duration // the shortest that one has not, above alive; or zero
	early   int           // closes below alive, since a conn last got that far
	earlyAt time.Time
}

// Survived records a conn that was open after being idle for so long.
func (h *HangUp) Survived(idle time.Duration) {
	if idle > h.alive/2 {
		h.early = 0
	}
	h.alive = max(h.alive, idle)
	if h.alive > h.dead {
		h.dead = 0
	}
}

// Closed records a conn that the server was found to have closed.
func (h *HangUp) Closed(now time.Time, idle time.Duration) {
	switch {
	case idle < leastHangUp:
	case idle >= h.alive:
		if h.dead == 0 || idle < h.dead {
			h.dead = idle
		}
	case now.Sub(h.earlyAt) > idle/2: // a restart closes many at once, and counts as one
		if h.early, h.earlyAt = h.early+1, now; h.early >= 2 {
			*h = HangUp{dead: idle}
		}
	}
}

// Limit is the idle time from which a conn is unsafe, or zero if none is known.
func (h *HangUp) Limit(rtt time.Duration) time.Duration {
	if h.dead == 0 {
		return 0
	}
	return max(h.alive-h.alive/6-rtt, h.dead/2)
}

// HintLimit is the idle time to allow under a Keep-Alive timeout. The server's
// clock started half a round trip before ours, and our request needs the rest.
func HintLimit(hint, rtt time.Duration) time.Duration {
	return max(hint-min(hint/4, time.Second)-rtt, hint/4)
}
