package pool

import (
	"log/slog"
	"net/http"
	"net/netip"
	"time"

	"evenkeel.example/evenkeel/internal/tune"
)

// address is one replica of an origin. Where the pool does not resolve names,
// an origin has a single one, without an ip.
type address struct {
	ip        netip.AddrPort
	preferred bool
	listed    bool      // The resolver names it.
	removedAt time.Time // It ceased to then.

	conns addressConns // Only the conn set changes these.
	dials addressDials // Only the dial set changes these.
	line  addressLine  // Only the wait queue changes this.

	health      tune.Health
	errorRate   tune.ErrorRate // It is only shown.
	state       addressState
	ejections   int // There have been so many, with no long healthy spell between them.
	ejectedTill time.Time
	ejectedFor  string
	fullTill    time.Time // A preferred address shares its load until then.
	bestLatency tune.WindowedMin

	heads    int // So many attempts wait for the head of their reply.
	errors   int // So many have ended in an error since the last that did not.
	heardAt  time.Time
	owed     int       // So many attempts have been sent since heardAt.
	owedFrom time.Time // The first of them was sent then.
	timeouts int       // So many of them have timed out.
	missedAt time.Time // An attempt last timed out then, with nothing heard for half of its time.
	lostAt   time.Time // The last loss that counted against it came then.
	servedAt time.Time // The attempt that got the latest reply was sent then.

	connectedAt  time.Time
	setup        time.Duration // Its last successful dial took so long.
	dialFailures int           // So many have failed since then.
	hung         bool          // One has become overdue since then.
	farTill      time.Time     // A hanging dial is no reason to move a key until then.
	troubleAt    time.Time     // A dial last failed or hung then.
	dialErr      error
	refusedAt    time.Time // The user's Control hook last refused a dial then, which only holds back dials ahead.

	requests uint64
	usedAt   time.Time
	wantedAt time.Time // A choosy request last called for a conn here, and could not wait for one.
	turn     uint64    // This was the set's count of requests at usedAt.
	missed   int       // It was picked so often lately, and had no conn free.
}

type addressState uint8

const (
	healthy   addressState = iota
	returning              // It is back, and carries one request at a time until it answers.
	silent                 // It is set aside, because nothing comes from it.
	ejected                // It is set aside, because its dials or requests fail.
)

func (s addressState) String() string {
	return [...]string{"healthy", "returning", "silent", "ejected"}[s]
}

const (
	// An ejection lasts firstEjection, and doubles up to longestEjection.
	firstEjection, longestEjection = time.Second, 30 * time.Second
	// troubleLife ends the suspicion of an address that nothing has dialled again.
	troubleLife = time.Minute
	// fullFor is how long a preferred address shares its load after a sign of strain.
	fullFor = time.Second
	// A few long polls seldom explain leastOwed attempts in a row with no reply.
	leastOwed = 4
	// At an address that fails every attempt where its peer fails none, each counts as failingWeight.
	failingWeight = 32
	// Attempts that are lost within oneBlow of each other have one cause.
	oneBlow = 10 * time.Millisecond
	// deadAfter is longer than a pause of the server after which all is well again.
	deadAfter = 1200 * time.Millisecond
)

func (a *address) setAside() bool { return a.state >= silent }
func (a *address) hanging() bool  { return a.hung && a.dials.overdue > 0 }

// suspect reports whether a dial to the address is likely to fail or hang.
func (a *address) suspect(now time.Time) bool {
	return a.hanging() || (a.hung || a.dialFailures > 0) && now.Sub(a.troubleAt) < troubleLife
}

// mute reports whether the last thing known of the address is a timeout, and a
// request would need a new conn there.
func (a *address) mute(now time.Time) bool {
	return a.missedAt.After(a.heardAt) && now.Sub(a.missedAt) < troubleLife && len(a.conns.shared)+a.conns.idle[general].len == 0
}

// slower reports whether a's replies take much longer than peer's. A peer that has
// now owed a reply for as long as a's take is not known to be quicker any more.
func (a *address) slower(peer *address, now time.Time) bool {
	return a.health.Slower(&peer.health) && (min(peer.owed, peer.heads) <= 0 || now.Sub(peer.owedFrom) < a.health.Likely())
}

// underWay counts the address's attempts and dials.
func (a *address) underWay() int { return a.conns.inFlight + a.dials.pending }

// load weighs the address's attempts and dials, for a comparison with peer. An
// address that has stopped answering has no more in flight than one that is
// working, so those that the peer would long have answered count for more, and
// after a timeout all do. Long polls look the same, so neither holds against a
// peer that fails more.
func (a *address) load(peer *address, now time.Time) int {
	load := a.underWay()
	if share := peer.health.Refusals(); a.health.RefusesMore(share) && load > 0 {
		// Its failures end attempts early, and leave only its quickest replies to be
		// timed. When idle it competes as usual, so that it can show that it is well.
		return int(float64(load) * failingWeight * (a.health.Refusals() - share))
	}
	if a.mute(now) && a.health.Refusals() > peer.health.Refusals() {
		return leastOwed * (load + 1)
	}
	if owed := min(a.owed, a.heads); owed > 0 && !peer.health.RefusesMore(a.health.Refusals()) {
		if reply := peer.health.Likely(); reply > 0 && now.Sub(a.owedFrom) > 2*reply {
			load += (leastOwed - 1) * owed
		}
	}
	return load
}

func (a *address) full(now time.Time) bool { return a.preferred && now.Before(a.fullTill) }

func (a *address) attr() slog.Attr {
	if !a.ip.IsValid() {
		return slog.Attr{}
	}
	return slog.String("addr", a.ip.String())
}

// evidence is something that has happened at an address.
type evidence struct {
	kind   evidenceKind
	status int           // It is set for replied.
	took   time.Duration // The attempt or the dial had been under way for so long.
	err    error         // It is set for dialFailed.
}

type evidenceKind uint8

const (
	replied        evidenceKind = iota // The head of a reply came.
	heard                              // A reply came whose time says nothing, as to an upload or to a caller that had left.
	timedOut                           // An attempt was given up, later than replies usually come.
	lost                               // An attempt ended in an error that the caller did not cause.
	outOfStreams                       // Every multiplexed conn is at the server's limit.
	connected                          // A dial succeeded.
	dialFailed                         // A dial failed, as any other would have.
	dialHung                           // A dial is overdue.
	unacknowledged                     // The peer's kernel acknowledges nothing.
)

// observe is the one way in for all that is learned about an address. The conns
// there that have been idle since deadSince are likely to be dead, unless that is zero.
func (s *addressSet) observe(fx *effects, a *address, e evidence) (deadSince time.Time) {
	now := fx.now
	began := now.Add(-e.took)
	switch e.kind {
	case replied:
		s.hear(fx, a)
		a.servedAt = began
		failed := a.health.Replied(now, e.status, e.took)
		a.errorRate.Add(now, failed)
		if failed {
			s.failed(fx, a)
		} else {
			a.errors = 0
		}
		if e.status < http.StatusBadRequest {
			s.latency.Add(e.took)
			s.polls -= s.polls / 32
		}
		if a.errors == 0 && a.state == returning {
			s.enter(fx, a, healthy)
		}
		if a.preferred && strained(a, e.status, now) {
			s.markFull(a, now)
		}
	case heard:
		s.hear(fx, a)
	case timedOut:
		a.health.TimedOut(now)
		s.patience.Add(e.took)
		s.timedOutAt = now
		a.errorRate.Add(now, true)
		if now.Sub(a.heardAt) > e.took/2 { // Its last replies may have been on their way when it stopped.
			a.missedAt = now
		}
		if a.heardAt.After(began) {
			s.polls += (1 - s.polls) / 32
			break // An address that still answers is at most busy, and its load shows that.
		}
		a.timeouts++
		// The host may be gone, or a NAT may have forgotten the conns. A dial will tell.
		if a.timeouts >= 2 && s.heardAt.After(a.owedFrom) || a.timeouts > leastOwed && now.Sub(a.owedFrom) >= deadAfter {
			deadSince, a.timeouts = a.owedFrom, 0
		}
		// One slow request can hold up all that came with it, until its own deadline.
		// And a peer that is new has had no time to show its own timeouts.
		if a.owed > s.manyOwed() && min(now.Sub(a.owedFrom), now.Sub(s.joinedAt)) > 2*e.took {
			s.judge(fx, a, tune.Timeouts)
		}
	case lost:
		a.errorRate.Add(now, true)
		s.markFull(a, now)
		// What a broken conn or a restart takes with it is one failure, however
		// much was in flight. The peers may be about to show the same.
		if !began.Before(a.lostAt) || now.Sub(a.lostAt) >= oneBlow || a.heardAt.After(a.lostAt) {
			a.lostAt = now
			a.health.Lost(now)
		}
		s.failed(fx, a)
	case outOfStreams:
		s.markFull(a, now)
	case connected:
		if a.dialFailures > 0 && len(s.all) == 1 {
			fx.log(slog.LevelInfo, "origin is reachable again", a.attr())
		}
		s.update(now)
		if a.dialFailures > 0 && s.bestRank == rankFailing {
			// The whole origin was down, which says nothing against any one address.
			for _, b := range s.all {
				if !b.hung {
					s.reachable(fx, b)
				}
			}
		}
		a.connectedAt, a.setup = now, e.took
		if a.hung {
			s.connectedLate(now, e.took)
		}
		s.reachable(fx, a)
	case dialFailed:
		if a.dialFailures == 0 && len(s.all) == 1 {
			fx.log(slog.LevelWarn, "origin is unreachable", a.attr(), slog.String("error", e.err.Error()))
		}
		a.dialFailures++
		a.errorRate.Add(now, true)
		a.troubleAt, a.dialErr, s.troubled = now, e.err, true
		if a.conns.total == 0 { // Conns that work say more than a dial that did not.
			s.eject(fx, a, ejected, e.err.Error())
		}
	case dialHung:
		if a.connectedAt.After(began) {
			break
		}
		a.hung, a.troubleAt, s.troubled = true, now, true
		if !a.heardAt.After(began) {
			s.eject(fx, a, silent, "")
		}
	case unacknowledged:
		if a.heardAt.Before(began) && a.connectedAt.Before(began) {
			deadSince, s.troubled = now, true
			s.eject(fx, a, silent, "")
		}
	}
	return deadSince
}

// reachable forgets the trouble with an address's dials.
func (s *addressSet) reachable(fx *effects, a *address) {
	a.dialFailures, a.hung, a.dialErr = 0, false, nil
	if a.state != healthy && !a.health.MayBeFailing() {
		s.enter(fx, a, healthy)
	}
}

func (s *addressSet) hear(fx *effects, a *address) {
	a.heardAt, s.heardAt, a.owed, a.timeouts = fx.now, fx.now, 0, 0
	if a.state == silent {
		s.enter(fx, a, healthy)
	}
}

// strained reports whether a preferred address is working at its limit.
func strained(a *address, status int, now time.Time) bool {
	if status == http.StatusTooManyRequests || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout {
		return true
	}
	latency := a.health.Latency()
	if latency > 0 {
		a.bestLatency.Add(now, latency)
	}
	return a.conns.inFlight > 1 && latency > 4*a.bestLatency.Value()+5*time.Millisecond
}

func (s *addressSet) markFull(a *address, now time.Time) {
	if a.preferred && !s.single {
		s.stale = s.stale || !a.full(now)
		a.fullTill = now.Add(fullFor)
	}
}

// failed follows an error. Errors come back sooner than replies, so a run of them
// shows nothing while more attempts than that may still succeed.
func (s *addressSet) failed(fx *effects, a *address) {
	a.errors++
	if a.errors >= min(a.heads, a.conns.inFlight) {
		s.judge(fx, a, tune.Errors)
	}
}

// judge ejects an address that fails more than its peers. Failures everywhere are
// the requests' doing or the fleet's, so under load they never eject more than half, or than the preferred zone.
func (s *addressSet) judge(fx *effects, a *address, fault tune.Fault) {
	if len(s.all) == 1 || a.setAside() || !a.health.Failing(fault, 0) {
		return
	}
	var peers, out int
	var failures float64
	for _, b := range s.all {
		switch {
		case b == a || !b.listed:
		case a.preferred && b.preferred && fault == tune.Errors && b.health.Failing(fault, 0):
			// A zone that fails together is judged against the others.
		case b.setAside():
			out++
		default:
			peers++
			failures += b.health.Share(fx.now, fault)
		}
	}
	// Requests that come one at a time cannot overload the peers that are left.
	spare := peers > out || peers > 0 && fx.now.Sub(s.overlapAt) >= spreadSpan
	if spare && a.health.Failing(fault, failures/float64(peers)) {
		s.troubled = true
		s.eject(fx, a, ejected, "its requests fail more than its peers' do")
	}
}

// eject sets an address aside, for longer each time. An only address never is.
func (s *addressSet) eject(fx *effects, a *address, state addressState, why string) {
	if len(s.all) == 1 {
		return
	}
	if !a.setAside() && fx.now.Sub(a.ejectedTill) > longestEjection {
		a.ejections = 0
	}
	if !a.setAside() || !fx.now.Before(a.ejectedTill) {
		first := firstEjection
		if !a.health.MayBeFailing() {
			first = stagger // A dial will show that it is back, and costs no request.
		}
		a.ejectedTill = fx.now.Add(tune.Doubled(first, a.ejections, longestEjection))
		a.ejections++
	}
	if a.state >= state {
		return
	}
	if state == silent {
		s.enter(fx, a, silent)
		return
	}
	a.state, a.ejectedFor, s.stale = ejected, why, true
	fx.counts.Ejections++
	fx.log(slog.LevelWarn, "address ejected", a.attr(), slog.String("reason", why))
}

func (s *addressSet) takeBack(fx *effects, a *address) {
	if a.health.MayBeFailing() {
		a.health.OnTrial()
	}
	s.enter(fx, a, returning)
}

func (s *addressSet) enter(fx *effects, a *address, state addressState) {
	a.state, s.stale = state, true
	fx.log(slog.LevelInfo, "address is "+state.String(), a.attr())
}
