package pool

import (
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// muxing is what a path knows about its multiplexed conns.
type muxing struct {
	streams int // This is the server's last limit, or zero.
	rate    tune.WindowedSum
	loss    tune.Loss
	nudges  tune.Budget
	quota   tune.Quota

	guessing bool // Loss is judged by the time of PINGs.

	grpc       tune.Expiring[bool] // It has carried gRPC, whose servers punish PINGs.
	pingBan    tune.Expiring[bool] // The server has objected to PINGs.
	silent     tune.Expiring[bool] // A conn has stalled, or has been closed on suspicion.
	mostResets tune.Expiring[int]  // The server has objected to so many resets on a conn.
}

const (
	// assumedStreams is the least that RFC 9113, section 6.5.2, recommends.
	assumedStreams = 100
	// A server's objection holds for objectionLife, since testing it costs requests.
	objectionLife = time.Hour
	// grpcLife ends the caution that a gRPC call has caused.
	grpcLife = 10 * time.Minute
	// rateSpan is short, so that a cold start finds its rate in a second.
	rateSpan = time.Second
	// Fewer resets than leastObjected are not what any server objects to.
	leastObjected = 16
)

func (m *muxing) arrive(now time.Time) {
	m.rate.Add(now, rateSpan, 1)
	m.nudges.Earn(tune.Nudges, 0)
}

func (m *muxing) mayPing(now time.Time) bool { return !m.grpc.Get(now) && !m.pingBan.Get(now) }

// nudging needs the kernel's word for the loss. A late PING may only be a busy CPU,
// and a server that objects to nudges fails the requests on their conn.
func (m *muxing) nudging(now time.Time) bool { return m.loss.Lossy && !m.guessing && m.mayPing(now) }

// objected records a GOAWAY that blames our behaviour.
func (m *muxing) objected(now time.Time, pings, resets int) {
	if pings > 0 {
		m.pingBan.Set(now, objectionLife, true)
	}
	if most := m.mostResets.Get(now); resets >= leastObjected && (most == 0 || resets < most) {
		m.mostResets.Set(now, objectionLife, resets)
	}
}

// wornOut reports whether a conn should be replaced before it has to be.
func (m *muxing) wornOut(c *Conn, status exchange.Status, now time.Time) bool {
	most := m.mostResets.Get(now)
	return c.old(now) || most > 0 && status.Resets >= most/2 || m.quota.Near(now, c.carried)
}

func (c *Conn) usable(status exchange.Status) bool {
	return c.retireReason == 0 && status.Retired == 0 && !status.Stalled
}

// sound counts the multiplexed conns that need no replacement.
func (at *addressConns) sound() (n int) {
	for _, c := range at.shared {
		if status := c.muxed.Status(); c.replaceReason == 0 && c.usable(status) && !status.Starved {
			n++
		}
	}
	return n
}

// choose fills conns in order on a clean path, so that spare ones fall idle.
// Under loss it takes the least busy, and counts an unanswered PING as a request:
// such a conn is probably waiting for a lost packet. A conn that is due for
// replacement comes last. One whose window is shut still carries what has no
// body, so it is taken if lastResort says that no other can be had. full is true
// if a conn was passed over for having no stream free.
func (m *muxing) choose(conns []*Conn, avoid *Conn, lastResort bool) (best *Conn, full bool) {
	least := 0
	for _, c := range conns {
		status := c.muxed.Status()
		if c == avoid || !c.usable(status) || status.Starved && !lastResort {
			continue
		}
		streams := status.Streams
		if !status.Settled && m.streams > 0 {
			streams = min(streams, m.streams) // What earlier conns were told beats the engine's guess.
		}
		if c.inFlight >= streams {
			full = true
			continue
		}
		load := 0
		if m.loss.Lossy {
			load = c.inFlight
			if status.Pinging {
				load++
			}
		}
		if c.replaceReason != 0 || status.Starved {
			load += tune.MaxSpread
		}
		if best == nil || load < least {
			best, least = c, load
		}
		if least == 0 {
			break
		}
	}
	return best, full
}
