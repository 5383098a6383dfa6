package pool

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/altsvc"
	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// alternative is an origin's HTTP/3 side. Its conns belong to a twin Origin,
// which shares the lock and the counts but has its own addresses, so that blocked
// UDP says nothing against TCP. The twin never has waiters: it dials ahead, and
// a request that finds no QUIC conn ready goes on TCP.
type alternative struct {
	twin *Origin // nil until there has been an offer

	known     bool // by the user's word, which no header changes
	header    []string
	offer     altsvc.Offer // in header
	expires   time.Time
	movedAt   time.Time // when the twin was last pointed elsewhere
	bulkyTill time.Time // a large reply keeps a clean path on TCP
	trial     tune.Trial
	carrying  bool   // requests have gone on QUIC since it was last left
	complaint string // why that was
}

// moveEvery keeps replicas that name different alternatives from causing churn.
const moveEvery = 10 * time.Second

func (o *Origin) startAlternative() {
	o.alt = new(alternative)
	if port, ok := o.config.QUIC.Known[o.route.Target()]; ok {
		o.alt.known = true
		o.pointTwin(o.route.Host, port, time.Time{})
	}
}

func (o *Origin) pointTwin(host, port string, now time.Time) {
	q := o.alt
	if q.twin == nil {
		q.twin = &Origin{family: o.family, pool: o.pool, config: o.config, home: o, speaks: exchange.HTTP3}
		q.twin.key = Key{TLS: true, Protocols: exchange.HTTP3}
	} else {
		q.movedAt = now
	}
	t := q.twin
	t.route = dial.Route{Host: host, Port: port, TLS: true}
	t.unresolved = o.config.Unresolved(t.route)
	q.clear(exchange.AddressGone)
}

// clear drains the twin's conns, and has it start again from a lookup.
func (q *alternative) clear(reason exchange.Reason) {
	t := q.twin
	for _, c := range slices.Clone(t.conns) {
		c.retire(reason)
	}
	for _, d := range slices.Clone(t.dials) {
		t.abandonDial(d)
	}
	t.abandonLookup()
	t.forgetAddresses()
	q.carrying = false
}

// advertised takes the Alt-Svc of a reply.
func (o *Origin) advertised(header []string, age time.Duration, now time.Time) {
	q := o.alt
	if q.known {
		return
	}
	if !slices.Equal(header, q.header) {
		offer, ok := altsvc.Parse(header)
		if !ok {
			return
		}
		q.header, q.offer = slices.Clone(header), offer
	}
	host, t := cmp.Or(q.offer.Host, o.route.Host), q.twin
	switch {
	case q.offer.MaxAge <= age:
		if q.expires = (time.Time{}); t != nil {
			q.clear(exchange.AddressGone)
		}
		return
	case t != nil && t.route.Host == host && t.route.Port == q.offer.Port:
	case now.Sub(q.movedAt) < moveEvery:
		return
	default:
		o.pointTwin(host, q.offer.Port, now)
	}
	q.expires = now.Add(q.offer.MaxAge - age)
}

func (q *alternative) offered(now time.Time) bool { return q.known || now.Before(q.expires) }

// quicPays believes either side that sees loss.
func (o *Origin) quicPays(now time.Time) bool {
	q := o.alt
	lossy := o.mux.loss.Lossy || q.carrying && q.twin.mux.loss.Lossy
	// Where nothing tells the RTT, a set-up is two round trips and some CPU.
	rtt := cmp.Or(o.roundTrip(), o.demand.setup.Usual()/3)
	return o.config.QUIC.Always || tune.QUICPays(rtt, lossy, now.Before(q.bulkyTill))
}

// quicWanted is how many conns a twin should have in all.
func (o *Origin) quicWanted(rate float64, now time.Time) int {
	streams := 0
	for _, c := range o.conns {
		streams = max(streams, c.muxed.Status().Streams)
	}
	rtt := o.roundTrip()
	rate = max(rate, o.mux.loss.SmallRequestRate(now, rtt, o.inFlight))
	return tune.QUICConns(rate, rtt, o.mux.loss.Lossy, o.inFlight, streams)
}

// takeQUIC grants a slot on a QUIC conn, if the request is to have one.
func (o *Origin) takeQUIC(ctx context.Context, want *Want, lease *Lease, now time.Time) bool {
	q, t := o.alt, o.alt.twin
	if want.TCP || want.GRPC || want.Fresh || want.Last || want.Upload != (tune.Upload{}) || q.trial.Resting(now) > 0 {
		return false
	}
	if !q.offered(now) || !o.quicPays(now) {
		if q.carrying {
			o.mux.loss = t.mux.loss
			o.lossChanged(now)
			q.clear(exchange.Surplus)
		}
		return false
	}
	if len(t.conns) == 0 && !q.carrying {
		t.mux.loss = o.mux.loss
	}
	// QUIC counts only the loss of what we send, and TCP sees both ways.
	t.mux.loss.Lossy = t.mux.loss.Lossy || o.mux.loss.Lossy
	if err := t.unreachableBy(); err != nil {
		o.leaveQUIC(err.Error(), now)
		return false
	}
	t.forgetStaleAnswer(now)
	t.use(want, now)
	t.tend(ctx, now)
	if len(t.addrs) == 0 && t.lookup.cancel == nil {
		t.resolveAhead(ctx, now)
	}

	c := t.take(general, want, now)
	switch {
	case c == nil || c.addr.health.State >= tune.Silent:
		return false
	case !q.carrying && 2*c.addr.sound() < t.sharedWanted(now) && t.room():
		return false // the few conns that there are would be swamped
	case !o.config.QUIC.Always && !want.Again && q.trial.Sample(now):
		want.sample = true
		return false
	}
	if !q.carrying {
		q.carrying, q.complaint = true, ""
		o.log(slog.LevelInfo, "protocol chosen", slog.String("protocol", exchange.HTTP3.String()))
	}
	t.grant(c, want, lease, now)
	return true
}

// unreachableBy is the error that leaves a twin with no way to its origin.
func (o *Origin) unreachableBy() error {
	err := o.lookup.err
	for _, a := range o.addrs {
		if !a.eligible {
			continue
		}
		if err = a.err; err == nil || a.health.State < tune.Silent && a.sound() > 0 {
			return nil
		}
	}
	return err
}

func (o *Origin) leaveQUIC(why string, now time.Time) {
	q := o.alt
	q.trial.Leave(now)
	q.clear(exchange.Surplus)
	q.complaint = why
	o.log(slog.LevelWarn, "leaving HTTP/3", slog.String("reason", why), slog.Duration("for", q.trial.Resting(now)))
}

// judgeQUIC learns from an attempt on either side of an origin.
func (o *Origin) judgeQUIC(l *Lease, r Result, took time.Duration, now time.Time) {
	q, answered := o.alt, r.Outcome == exchange.Answered
	misdirected := r.Status == http.StatusMisdirectedRequest
	if len(r.AltSvc) > 0 && !misdirected {
		o.advertised(r.AltSvc, r.Age, now)
	}
	if r.Length >= tune.BulkReply {
		q.bulkyTill = now.Add(tune.BulkSpell)
	}
	switch {
	case !q.carrying:
	case l.Conn.protocol != exchange.HTTP3:
		if l.sample && answered && q.trial.Sampled(took) {
			o.leaveQUIC("replies came sooner on TCP", now)
		}
	case misdirected:
		q.expires = time.Time{} // RFC 7838, section 6
		o.leaveQUIC("the alternative answered 421", now)
	case answered:
		q.trial.Answered(now, took)
	case r.TimedOut:
		q.trial.TimedOut(took)
	case r.Lost && q.trial.Failed():
		o.leaveQUIC("its requests keep failing", now)
	}
}

func (o *Origin) quicDecision(now time.Time) (choice, reason string) {
	q := o.alt
	switch {
	case o.config.QUIC == nil || !o.route.TLS:
		return "", ""
	case o.route.Proxy != nil:
		return "off", "requests go through a proxy"
	case o.config.OwnDialer:
		return "off", "QUIC would bypass DialContext or DialTLSContext; set them to nil to use it"
	case q == nil:
		return "off", "these requests can only go on TCP"
	case q.trial.Resting(now) > 0:
		return fmt.Sprintf("off for %v", about(q.trial.Resting(now))), q.complaint
	case !q.offered(now):
		return "off", "the server does not offer it"
	case !o.quicPays(now) && now.Before(q.bulkyTill):
		return "off", "the path is clean and replies are large, where TCP is faster"
	case !o.quicPays(now):
		return "off", "the path is clean and short, where TCP costs less CPU"
	case !q.carrying || !q.twin.anyShared(func(c *Conn) bool { return c.usable(c.muxed.Status()) }):
		return "not yet", "requests stay on TCP until a QUIC connection is proven"
	}
	return "on", o.quicReason()
}

func (o *Origin) quicReason() string {
	if o.config.QUIC.Always {
		return "HTTP/3 works, and is to be used wherever it does"
	}
	return "HTTP/3 works, is no slower than TCP, and the path is long or loses packets"
}

// carrier is the side of the family that now takes most requests.
func (o *Origin) carrier() *Origin {
	if o.alt != nil && o.alt.carrying {
		return o.alt.twin
	}
	return o
}
