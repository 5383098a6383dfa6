package upstream

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
)

// otherLines is for the warnings of a transport that may come once for each connection.
var otherLines = telemetry.Pace{Lines: 5, Every: 10 * time.Second}

// maxNoted bounds what is kept of addresses that went away without a word.
const maxNoted = 4096

// events is the log handler of a client's transports. It passes on each change of an
// address once, however many transports see it, and however often a trial fails.
type events struct {
	upstream  string
	log       *slog.Logger
	throttle  *telemetry.Throttle
	discovery *discovery // It may be nil.

	mu   sync.Mutex        // It guards last.
	last map[string]string // It has the latest event of each address that is not simply well.
}

// These are messages of evenkeel.Transport.Logger.
const (
	ejected, silent, well  = "address ejected", "address is silent", "address is healthy"
	unreachable, reachable = "origin is unreachable", "origin is reachable again"
	added, removed         = "address added", "address removed"
	lookupFailed, lookupOK = "lookup failed", "lookup works again"
)

// checkedOut stands in last for an address that health checks have taken out.
const checkedOut = "checked out"

// logTo has a new client log its changes of state. It does nothing to one that is in use.
func (c *Client) logTo(log *slog.Logger, throttle *telemetry.Throttle) {
	if c.Transports[""].Logger != nil {
		return
	}
	logger := slog.New(&events{upstream: c.config.Name, log: log, throttle: throttle, discovery: c.discovery})
	for _, t := range c.Transports {
		t.Logger = logger
	}
	if c.discovery != nil {
		c.discovery.log = log.With("upstream", c.config.Name)
	}
}

// Enabled implements slog.Handler.
func (*events) Enabled(context.Context, slog.Level) bool { return true }

// WithAttrs implements slog.Handler. A transport does not call it.
func (e *events) WithAttrs([]slog.Attr) slog.Handler { return e }

// WithGroup implements slog.Handler. A transport does not call it.
func (e *events) WithGroup(string) slog.Handler { return e }

// Handle implements slog.Handler.
func (e *events) Handle(ctx context.Context, r slog.Record) error {
	var addr string
	attrs := []slog.Attr{slog.String("upstream", e.upstream)}
	for a := range r.Attrs {
		if a.Key == "addr" {
			addr = a.Value.String()
			a = slog.String("address", ShowAddr(addr))
		}
		if a.Key != "origin" || e.discovery == nil {
			attrs = append(attrs, a)
		}
	}
	level := r.Level
	var news bool
	switch r.Message {
	case ejected, silent, unreachable:
		level, news = slog.LevelWarn, e.changes(addr, r.Message)
	case well, reachable, added, removed:
		news = e.changes(addr, r.Message)
	case lookupFailed, lookupOK:
		news = e.discovery == nil || e.discovery.service != nil // Otherwise discovery tells of each name.
	case "path is clean again":
		news = true
	default:
		news = level >= slog.LevelWarn && e.throttle.Allow(telemetry.Line{Like: r.Message, Upstream: e.upstream}, otherLines)
	}
	if news {
		e.log.LogAttrs(ctx, level, r.Message, attrs...)
	}
	return nil
}

// changes records an event, and reports whether the operator has yet to hear of it.
func (e *events) changes(addr, event string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	last := e.last[addr]
	switch {
	case event == well || event == reachable:
		if last != ejected && last != silent && last != unreachable {
			return false
		}
		delete(e.last, addr)
		return true
	case event == removed && e.failsChecks(addr):
		e.note(addr, checkedOut)
		return false
	}
	e.note(addr, event)
	return event != last && last != checkedOut
}

func (e *events) note(addr, event string) {
	if e.last == nil || len(e.last) >= maxNoted {
		e.last = map[string]string{}
	}
	e.last[addr] = event
}

func (e *events) failsChecks(addr string) bool {
	if e.discovery == nil {
		return false
	}
	ip, _ := netip.ParseAddrPort(addr) // The transport has written it.
	v := e.discovery.checked.Load()
	return v != nil && v.failures[ip] == maxFailures
}
