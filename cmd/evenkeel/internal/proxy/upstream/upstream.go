package upstream

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/policy"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/status"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/telemetry"
	"evenkeel.example/evenkeel/internal/proxyctx"
	"evenkeel.example/evenkeel/kube"
)

// Upstream is a service under one version of the config.
type Upstream struct {
	Config config.Upstream
	Client *Client
	Guards policy.Guards
	Recent *status.Recent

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
		old = &Upstream{pending: new(atomic.Int64), Recent: new(status.Recent)}
	}
	return &Upstream{
		Config:  c,
		Client:  NewClient(c, tls, zone, old.Client),
		Guards:  policy.NewGuards(c.Policy, old.Guards),
		Recent:  old.Recent,
		tls:     tls,
		pending: old.pending,
	}
}

// Start puts the addresses in force and begins the health checks. The upstream
// that u replaces must have been stopped. cluster is needed only for a Service.
func (u *Upstream) Start(log *slog.Logger, throttle *telemetry.Throttle, cluster *kube.Cluster) {
	u.Client.logTo(log, throttle)
	d := u.Client.discovery
	if d == nil {
		return
	}
	if k := u.Config.Kubernetes; k.Name != "" && d.service == nil {
		d.service = new(service).share()
		d.service.watch, d.service.err = cluster.Watch(k.Service)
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

// LimitPending has a request count among those that wait for the head of a reply,
// and fail if too many do. That bounds what an upstream that hangs can take from
// the others, over all its transports and through reloads.
func (u *Upstream) LimitPending(r *proxyctx.Request) {
	r.Pending, r.MaxPending = u.pending, u.Config.MaxPending
}

// Pending is the number of requests that wait for the head of a reply.
func (u *Upstream) Pending() int { return int(u.pending.Load()) }
