package upstream

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/policy"
)

// Upstream is a service under one version of the config.
type Upstream struct {
	Config config.Upstream
	Client *Client
	Guards policy.Guards
	Budget *policy.Budget

	tls     config.Material
	pending *atomic.Int64
	caller  atomic.Uint64 // It is the ID of the latest caller's connection.
	stop    context.CancelFunc
	checks  sync.WaitGroup
}

// New returns the upstream for c. It shares with old, which may be nil, all
// that c leaves unchanged, and has no effect on it until Start.
func New(c config.Upstream, tls config.Material, zone []netip.Prefix, old *Upstream) *Upstream {
	if old == nil {
		old = &Upstream{Budget: new(policy.Budget), pending: new(atomic.Int64)}
	}
	return &Upstream{
		Config:  c,
		Client:  NewClient(c, tls, zone, old.Client),
		Guards:  policy.NewGuards(c.Policy, old.Guards),
		Budget:  old.Budget,
		tls:     tls,
		pending: old.pending,
	}
}

// Start puts the addresses in force and begins the health checks. The upstream
// that u replaces must have been stopped.
func (u *Upstream) Start(log *slog.Logger) {
	d := u.Client.discovery
	if d == nil {
		return
	}
	targets := u.Config.Addresses
	if targets == nil {
		targets = []config.HostPort{config.Endpoint(u.Config.URL)}
	}
	checked := u.Config.Health != config.Health{}
	if changed := d.setTargets(targets); !checked || changed && !u.Available() {
		d.checked.Store(nil)
	}
	if checked {
		var ctx context.Context
		ctx, u.stop = context.WithCancel(context.Background())
		u.checks.Go(func() { check(ctx, u.Config, u.tls, d, log) })
	}
}

// Stop ends the health checks.
func (u *Upstream) Stop() {
	if u.stop != nil {
		u.stop()
		u.checks.Wait()
	}
}

// Health counts the addresses by their latest checks, if there have been any.
func (u *Upstream) Health() (healthy, unhealthy int) {
	if d := u.Client.discovery; d != nil {
		if v := d.checked.Load(); v != nil {
			return len(v.healthy), len(v.failures) - len(v.healthy)
		}
	}
	return 0, 0
}

// Available is false if every address has failed its checks.
func (u *Upstream) Available() bool {
	healthy, unhealthy := u.Health()
	return healthy > 0 || unhealthy == 0
}

// NewCaller records a request's caller, and reports whether the last had another.
func (u *Upstream) NewCaller(conn uint64) bool { return u.caller.Swap(conn) != conn }

// Enter counts a request as waiting for the head of its reply, unless too many
// are. That bounds what an upstream that hangs can take from the others.
func (u *Upstream) Enter() bool {
	if u.pending.Add(1) > int64(u.Config.MaxPending) {
		u.Leave()
		return false
	}
	return true
}

// Leave undoes a successful Enter.
func (u *Upstream) Leave() { u.pending.Add(-1) }

// Pending is the number of requests between Enter and Leave.
func (u *Upstream) Pending() int { return int(u.pending.Load()) }
