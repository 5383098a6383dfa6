package pool

import (
	"fmt"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/tune"
)

// Decision is a choice in force, in plain words.
type Decision struct{ Topic, Choice, Reason string }

func (o *Origin) decisions(now time.Time) (all []Decision) {
	side := o.carrier()
	for _, topic := range []struct {
		name   string
		decide func(time.Time) (choice, reason string)
	}{
		{"protocol", side.protocolDecision}, {"http3", o.quicDecision}, {"balancing", side.balancingDecision}, {"dialing", o.dialingDecision},
		{"queue", o.queueDecision}, {"salvage", o.salvageDecision}, {"keep-alive", o.keepAliveDecision},
		{"spread", side.spreadDecision}, {"nudges", o.nudgeDecision}, {"uploads", o.uploadDecision},
		{"retries", o.retryDecision}, {"hedging", o.hedgeDecision},
	} {
		if choice, reason := topic.decide(now); choice != "" {
			all = append(all, Decision{topic.name, choice, reason})
		}
	}
	return all
}

// about rounds a duration for people.
func about(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}

func (o *Origin) protocolDecision(time.Time) (choice, reason string) {
	return o.speaks.String(), o.why(o.speaks)
}

func (o *Origin) balancingDecision(now time.Time) (choice, reason string) {
	if o.unresolved != "" {
		return "off", o.unresolved
	}
	listed, eligible := 0, 0
	for _, a := range o.addrs {
		if a.listed {
			listed++
		}
		if a.eligible {
			eligible++
		}
	}
	switch {
	case listed == 0:
		return "", ""
	case o.lookup.err != nil:
		reason = "the last good answer is kept, as the resolver fails: " + o.lookup.err.Error()
	case listed == 1:
		reason = "the name has one address"
	case len(o.choices) < eligible && !o.mayWiden(now):
		reason = "there is too little traffic to keep more of them warm"
	case eligible < listed:
		reason = "the others are failing, or are not preferred"
	case o.lookup.roster.Rotating():
		reason = "the resolver names a different part of the fleet each time, so recent answers are merged"
	default:
		reason = "each request goes to the less loaded of two"
	}
	return fmt.Sprintf("%d of %d addresses", len(o.choices), listed), reason
}

func (o *Origin) dialingDecision(now time.Time) (choice, reason string) {
	for _, a := range o.addrs {
		if a.eligible && a.err != nil && now.Before(a.health.DialAt()) {
			return "backing off", a.err.Error()
		}
	}
	switch setup := &o.demand.setup; {
	case o.waiting > 0 && !o.room():
		return "stopped", "MaxConnsPerHost is reached"
	case o.demand.atGate:
		return "paced", "handshakes have used their share of the CPU"
	case o.waiting > 0 && setup.Pause(len(o.conns), o.reply.Value(), 0) > 0:
		return "paced", fmt.Sprintf("a set-up takes %v, mostly queueing for CPU, so more connections would not help", about(setup.Usual()))
	}
	return "", ""
}

func (o *Origin) queueDecision(now time.Time) (choice, reason string) {
	q := &o.queues[general]
	if o.overload(now) > 0 && o.counts.Shed > 0 {
		return "newest first, shedding the rest", "the CPU is overloaded, so requests that could not get their turn in time fail early"
	}
	if q.len > 0 && q.newestFirst(now) {
		return "newest first", fmt.Sprintf("the oldest request has waited %v, which eats into deadlines", about(now.Sub(q.oldest.Since)))
	}
	return "", ""
}

func (o *Origin) salvageDecision(time.Time) (choice, reason string) {
	switch grace := o.salvages[exchange.BeforeHead].Grace(); {
	case o.speaks != exchange.HTTP1 || o.config.NoKeepAlive:
		return "", ""
	case o.config.NoSalvage:
		return "off", "DisableSalvage is set"
	case grace == 0:
		return "mostly off", "replies to cancelled requests come too late to save their connections"
	default:
		return fmt.Sprintf("wait %v", about(grace)), "a cancelled request's reply usually comes by then, which saves its connection"
	}
}

func (o *Origin) keepAliveDecision(time.Time) (choice, reason string) {
	if o.hint > 0 {
		return fmt.Sprintf("reuse within %v", about(tune.HintLimit(o.hint, o.roundTrip()))), fmt.Sprintf("the server's Keep-Alive timeout is %v", o.hint)
	}
	if limit := o.hangUp.Limit(o.roundTrip()); limit > 0 {
		return fmt.Sprintf("reuse within %v", about(limit)), "the server has hung up on connections that were idle for a little longer"
	}
	return "", ""
}

func (o *Origin) spreadDecision(now time.Time) (choice, reason string) {
	switch {
	case o.speaks != exchange.HTTP2 && o.speaks != exchange.HTTP3:
		return "", ""
	case o.mux.loss.Lossy:
		return fmt.Sprintf("%d connections an address", o.sharedWanted(now)), fmt.Sprintf("the path loses %.1f%% of packets", 100*o.mux.loss.Share(now))
	}
	return "one connection an address", "the path is clean; more are opened only at the server's stream limit"
}

func (o *Origin) nudgeDecision(now time.Time) (choice, reason string) {
	switch {
	case o.mux.warned(now):
		return "off", "the server has objected to PINGs"
	case !o.mux.loss.Lossy:
		return "", ""
	case o.mux.grpc:
		return "off", "gRPC servers punish frequent PINGs"
	}
	after, _, _ := tune.NudgeSchedule(o.roundTrip(), o.replies.Quantile(0.5))
	return fmt.Sprintf("after %v", about(after)), "a PING exposes a lost packet sooner than TCP's timer"
}

func (o *Origin) uploadDecision(time.Time) (choice, reason string) {
	if o.speaks != exchange.HTTP2 || !o.uploads.known {
		return "", ""
	}
	reason = fmt.Sprintf("the server's window is %d KiB, and a round trip takes %v", (o.uploads.window+512)>>10, about(o.echo.Value()))
	if o.uploadPath(tune.Upload{Size: -1, MayLeave: true}) == tune.OwnHTTP1 {
		return "large bodies go on HTTP/1.1", reason
	}
	return "large bodies get an HTTP/2 connection of their own", reason
}

func (o *Origin) retryDecision(time.Time) (choice, reason string) {
	if o.retries.Left(tune.Retries) {
		return "", ""
	}
	return "only of unprocessed requests", "the budget of one retry for five requests is used up"
}

func (o *Origin) hedgeDecision(time.Time) (choice, reason string) {
	switch delay := tune.HedgeDelay(&o.replies); {
	case !o.config.Hedge:
		return "", ""
	case delay == 0:
		return "not yet", "too few replies have been timed"
	default:
		return fmt.Sprintf("after %v", about(delay)), "most replies come sooner than that"
	}
}

// Why says in plain words why an attempt on c has c's protocol.
func (c *Conn) Why() string {
	switch c.lane {
	case bulkHTTP1:
		return "a large body, which the server's HTTP/2 window would throttle"
	case bulkHTTP2:
		return "a large body, on a connection of its own so that nothing waits behind it"
	}
	return c.origin.why(c.protocol)
}

func (o *Origin) why(p exchange.Protocol) string {
	switch {
	case p == exchange.HTTP3:
		return o.quicReason()
	case !o.key.TLS && p == exchange.HTTP1:
		return "cleartext has no way to agree on HTTP/2"
	case o.key.Protocols == p:
		return "the only protocol that the settings and the request allow"
	case p == exchange.HTTP1:
		return "the server did not select HTTP/2"
	}
	return "the server selected it"
}
