package pool

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/push"
	"evenkeel.example/evenkeel/internal/tune"
)

// lookup is the state of an address set's name resolution.
type lookup struct {
	// unresolved says who resolves the name, if the pool does not.
	unresolved string
	roster     tune.Roster
	query      *query // It is under way, or nil.
	askedAt    time.Time
	askedTurn  uint64 // This was the set's count of requests at askedAt.
	answeredAt time.Time
	firstAt    time.Time // The set got its first addresses then.
	err        error     // The last lookup gave it.
	troubled   bool      // An address has failed since askedAt.
}

// query is one lookup.
type query struct {
	ctx    context.Context
	cancel context.CancelFunc
	route  dial.Route
	quic   bool
	first  bool // Requests wait for it.
	// overtaken says that the resolver has told of a change since this began. The
	// origin's lock guards it.
	overtaken bool
}

const (
	// lookupTimeout ends a background lookup that would hold up the next.
	lookupTimeout = 10 * time.Second
	// An answer is asked for again after answerLife of use. An origin without
	// conns does not dial from an older one, as the addresses may be someone else's.
	answerLife = 10 * time.Second
	// DNS is asked once a second only while that is one lookup for so many requests.
	requestsForLookup = 50
)

// reset forgets every address.
func (s *addressSet) reset(fx *effects) {
	s.abandonQuery(fx)
	*s = addressSet{lookup: lookup{unresolved: s.unresolved}, single: s.single, heads: s.heads, stale: true}
	if s.unresolved != "" {
		s.all = []*address{{listed: true}}
	}
}

// expire sets aside the addresses of an answer that has grown old. What is known
// of each still holds if the next answer names it.
func (s *addressSet) expire() {
	for _, a := range s.all {
		a.listed = false
	}
	s.expired, s.all, s.roster, s.stale = s.all, nil, tune.Roster{}, true
}

// lookupDue reports whether to resolve again in the background. The user's own
// resolver is asked as often as ownEvery, unless that is zero.
func (s *addressSet) lookupDue(now time.Time, ownEvery time.Duration) bool {
	if s.unresolved != "" || s.query != nil {
		return false
	}
	age := now.Sub(s.askedAt)
	eager := s.troubled || s.turns-s.askedTurn >= requestsForLookup || ownEvery > 0 && age >= ownEvery
	return age >= answerLife || eager && age >= time.Second
}

// ask starts a lookup with the values of ctx.
func (s *addressSet) ask(fx *effects, ctx context.Context, timeout time.Duration, route dial.Route, quic bool) {
	q := &query{route: route, quic: quic, first: !quic && len(s.all) == 0}
	q.ctx, q.cancel = detach(ctx, fx.now, timeout)
	s.query, s.askedAt, s.askedTurn, s.troubled = q, fx.now, s.turns, false
	fx.lookups = append(fx.lookups, q)
}

// askAgain follows the resolver's word that its answer has changed. A path with
// nothing open leaves the lookup to its next request.
func (p *path) askAgain(fx *effects) {
	switch s := &p.addrs; {
	case s.unresolved != "":
	case s.query != nil:
		s.query.overtaken = true
	case !p.empty():
		s.ask(fx, context.Background(), lookupTimeout, p.order.Route, p.quic())
	case len(s.all) > 0:
		s.expire()
	}
}

func (s *addressSet) abandonQuery(fx *effects) {
	if s.query != nil {
		fx.afterUnlock(s.query.cancel)
		s.query = nil
	}
}

// answer is the result of a query.
type answer struct {
	ips       []netip.AddrPort
	preferred map[netip.AddrPort]bool
	err       error
}

// answered takes the result of the query under way. An error leaves the last
// good answer in force. whole says that an answer names every address.
func (s *addressSet) answered(fx *effects, a answer, whole bool) {
	if a.err != ErrOutdated {
		noteLookup(fx, a.err)
	}
	s.query, s.err, s.answeredAt = nil, a.err, fx.now
	if a.err != nil {
		return
	}
	if len(s.all) == 0 {
		s.firstAt = fx.now
	}
	if whole {
		s.roster = tune.Roster{}
	}
	s.relist(fx, s.roster.Update(fx.now, a.ips), a.preferred)
}

// noteLookup tells when lookups begin to fail, and when they work again.
func noteLookup(fx *effects, err error) {
	n := fx.notes.on(aboutLookup)
	switch {
	case err != nil:
		if n.choice == "" {
			fx.log(slog.LevelWarn, "lookup failed", slog.String("error", err.Error()))
		}
		*n = note{choice: "failing", reason: err.Error()}
	case n.choice != "":
		fx.log(slog.LevelInfo, "lookup works again")
		*n = note{}
	}
}

// run calls the user's code, and gives done its result. If the resolver ignores
// its context, done gets a timeout first, so that nobody waits for ever.
func (q *query) run(config *Config, listener *push.Listener, done func(answer)) {
	defer q.cancel()
	if q.first && config.Current != nil && !config.Current(q.route.Secure()) {
		done(answer{err: ErrOutdated})
		return
	}
	stop := context.AfterFunc(q.ctx, func() {
		done(answer{err: &net.DNSError{Err: "i/o timeout", Name: q.route.Host, IsTimeout: true, UnwrapErr: q.ctx.Err()}})
	})
	a := answer{preferred: make(map[netip.AddrPort]bool)}
	a.ips, a.err = config.Lookup(push.WithListener(q.ctx, listener), q.route.Host, q.route.Port)
	stop()
	if config.Prefer != nil {
		for _, ip := range a.ips {
			a.preferred[ip] = config.Prefer(ip)
		}
	}
	done(a)
}
