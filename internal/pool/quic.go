package pool

import (
	"cmp"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"evenkeel.example/evenkeel/internal/altsvc"
	"evenkeel.example/evenkeel/internal/dial"
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// alternative decides which of an origin's requests go on HTTP/3. Nobody waits
// for its path: that dials ahead, and a request that finds no conn ready goes on TCP.
type alternative struct {
	config *Config
	tcp    *path
	path   *path // It is nil until there has been an offer.

	known     bool // The user says that there is one, and no header changes that.
	header    []string
	offer     altsvc.Offer // This is what header says.
	expires   time.Time
	movedAt   time.Time // The path was last pointed elsewhere then.
	bulkyTill time.Time // A large reply keeps a clean path on TCP until then.
	trial     tune.Trial
	carrying  bool // Requests have gone on QUIC since it was last left.
	tcpNote   note // This was the decision about the protocol before they did.
}

// moveEvery keeps replicas that name different alternatives from causing churn.
const moveEvery = 10 * time.Second

func newAlternative(fx *effects, tcp *path) *alternative {
	q := &alternative{config: tcp.config, tcp: tcp}
	if port, ok := q.config.QUIC.Known[tcp.order.Target()]; ok {
		q.known = true
		q.point(fx, tcp.order.Host, port)
	}
	return q
}

func (q *alternative) point(fx *effects, host, port string) {
	order := dial.Order{Route: dial.Route{Host: host, Port: port, TLS: true}, Authority: q.tcp.order.Host, Protocols: exchange.HTTP3}
	if q.path == nil {
		q.path = newPath(fx, q.config, order)
		return
	}
	q.movedAt = fx.now
	q.stop(fx, exchange.AddressGone)
	q.path.point(fx, order)
}

// stop drains the path's conns, and has it start again from a lookup.
func (q *alternative) stop(fx *effects, reason exchange.Reason) {
	q.path.retireAll(fx, reason)
	q.path.abandonWork(fx)
	q.path.addrs.reset(fx)
	q.path.usedAt, q.tcp.balance = time.Time{}, balance{}
	if q.carrying {
		q.carrying, *fx.notes.on(aboutProtocol) = false, q.tcpNote
	}
}

// leave stops for a while, after QUIC has done badly.
func (q *alternative) leave(fx *effects, why string) {
	q.trial.Leave(fx.now)
	q.stop(fx, exchange.Surplus)
	rest := q.trial.Resting(fx.now)
	*fx.notes.on(aboutHTTP3) = note{choice: "off for", reason: why, amount: rest}
	fx.log(slog.LevelWarn, "leaving HTTP/3", slog.String("reason", why), slog.Duration("for", rest))
}

// advertised takes the Alt-Svc of a reply.
func (q *alternative) advertised(fx *effects, header []string, age time.Duration) {
	if !slices.Equal(header, q.header) {
		offer, ok := altsvc.Parse(header)
		if !ok {
			return
		}
		q.header, q.offer = slices.Clone(header), offer
	}
	host, p := cmp.Or(q.offer.Host, q.tcp.order.Host), q.path
	switch {
	case q.offer.MaxAge <= age:
		q.expires = time.Time{}
		if p != nil {
			q.stop(fx, exchange.AddressGone)
		}
		return
	case p != nil && p.order.Host == host && p.order.Port == q.offer.Port:
	case fx.now.Sub(q.movedAt) < moveEvery:
		return
	default:
		q.point(fx, host, q.offer.Port)
	}
	if !fx.now.Before(q.expires) && q.trial.Resting(fx.now) == 0 {
		*fx.notes.on(aboutHTTP3) = notYet
	}
	q.expires = fx.now.Add(q.offer.MaxAge - age)
}

var notYet = note{choice: "not yet", reason: "requests stay on TCP until a QUIC connection is proven"}

// objection is why QUIC is not to be used now, or empty. Either path that sees
// loss is believed.
func (q *alternative) objection(now time.Time) string {
	if !q.known && !now.Before(q.expires) {
		return "the server does not offer it"
	}
	lossy, bulky := q.tcp.mux.loss.Lossy || q.carrying && q.path.mux.loss.Lossy, now.Before(q.bulkyTill)
	// Where nothing tells the RTT, a set-up is two round trips and some CPU.
	rtt := cmp.Or(q.tcp.roundTrip(), q.tcp.dials.setup.Value()/3)
	switch {
	case q.config.QUIC.Always || tune.QUICPays(rtt, lossy, bulky):
		return ""
	case bulky:
		return "the path is clean and replies are large, where TCP is faster"
	}
	return "the path is clean and short, where TCP costs less CPU"
}

// take fills in lease with a slot on a QUIC conn, if the request is to have one.
// It reports whether the request is to go on TCP only so that the two can be
// compared. room is how many more conns the path may have.
func (q *alternative) take(fx *effects, want *Want, lease *Lease, alone bool, room int) (sample bool) {
	p, now := q.path, fx.now
	if want.TCP || want.GRPC || want.Fresh || want.Last || want.Upload != (tune.Upload{}) || q.trial.Resting(now) > 0 {
		return false
	}
	if why := q.objection(now); why != "" {
		*fx.notes.on(aboutHTTP3) = note{choice: "off", reason: why}
		if q.carrying {
			q.tcp.mux.loss = p.mux.loss
			q.tcp.lossChanged(fx)
			q.stop(fx, exchange.Surplus)
		}
		return false
	}
	if p.conns.all.len == 0 && !q.carrying {
		p.mux.loss = q.tcp.mux.loss
	}
	// QUIC counts only the loss of what we send, and TCP sees both ways.
	p.mux.loss.Lossy = p.mux.loss.Lossy || q.tcp.mux.loss.Lossy
	if err := p.addrs.unreachable(); err != nil {
		q.leave(fx, err.Error())
		return false
	}
	p.use(fx, want, alone)
	if len(p.addrs.all) == 0 && p.addrs.query == nil {
		p.addrs.ask(fx, untraced{fx.ctx}, lookupTimeout, p.order.Route, true)
	}

	c := q.connFor(fx, want, alone)
	switch {
	case c == nil || c.addr.setAside():
		*fx.notes.on(aboutHTTP3) = notYet
		return false
	case !q.carrying && 2*c.addr.conns.sound() < p.spread && room > 0:
		*fx.notes.on(aboutHTTP3) = notYet
		return false // The few conns that there are would be swamped.
	case !q.config.QUIC.Always && !want.Again && q.trial.Sample(now):
		return true
	}
	if !q.carrying {
		q.carrying, q.tcpNote, p.balance = true, *fx.notes.on(aboutProtocol), balance{}
		*fx.notes.on(aboutProtocol) = note{choice: exchange.HTTP3.String(), reason: c.why}
		fx.log(slog.LevelInfo, "protocol chosen", slog.String("protocol", exchange.HTTP3.String()))
	}
	*fx.notes.on(aboutHTTP3) = note{choice: "on", reason: c.why}
	p.grant(fx, c, want, lease)
	return false
}

// connFor finds a QUIC conn with room. A choosy request has its address chosen among
// those of TCP, so that it gets the same replica on either path.
func (q *alternative) connFor(fx *effects, want *Want, alone bool) *Conn {
	p, tcp := q.path, &q.tcp.addrs
	if !tcp.choosy(want) {
		return p.take(fx, general, want, alone && p.addrs.homeConnected(fx.now), false)
	}
	q.tcp.usedAt = fx.now // This keeps its addresses up to date.
	if a := tcp.choose(fx.now, want, nil); a != nil {
		if twin := p.addrs.twin(a, tcp); twin != nil {
			twin.wantedAt = fx.now
			return p.takeAt(fx, twin, general, want.Avoid, false)
		}
	}
	return nil
}

// judge learns from an attempt on either path.
func (q *alternative) judge(fx *effects, l *Lease, r Result, took time.Duration) {
	answered, misdirected := r.Outcome == exchange.Answered, r.Status == http.StatusMisdirectedRequest
	if len(r.AltSvc) > 0 && !misdirected && !q.known {
		q.advertised(fx, r.AltSvc, r.Age)
	}
	if r.Length >= tune.BulkReply {
		q.bulkyTill = fx.now.Add(tune.BulkSpell)
	}
	switch {
	case !q.carrying:
	case l.Conn.protocol != exchange.HTTP3:
		if l.sample && answered && q.trial.Sampled(took) {
			q.leave(fx, "replies came sooner on TCP")
		}
	case misdirected:
		q.expires = time.Time{} // RFC 7838, section 6, asks for this.
		q.leave(fx, "the alternative answered 421")
	case answered:
		q.trial.Answered(fx.now, took)
	case r.TimedOut && !r.Blameless:
		q.trial.TimedOut(took)
	case r.Lost && q.trial.Failed():
		q.leave(fx, "its requests keep failing")
	}
}

func whyQUIC(config *Config) string {
	if config.QUIC.Always {
		return "HTTP/3 works, and is to be used wherever it does"
	}
	return "HTTP/3 works, is no slower than TCP, and the path is long or loses packets"
}

func whyNoQUIC(config *Config, proxied bool) string {
	switch {
	case proxied:
		return "requests go through a proxy"
	case config.OwnDialer:
		return "QUIC would bypass DialContext or DialTLSContext; set Dialer in their place to use it"
	}
	return "these requests can only go on TCP"
}
