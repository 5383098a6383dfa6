package upstream

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/status"
)

// failingShare of an address's attempts is more than a few bad requests explain.
const failingShare = 0.25

// Describe returns the upstream as the debug page shows it.
func (u *Upstream) Describe(now time.Time) status.Part {
	p := status.Part{
		Name: u.Config.Name, Detail: u.Config.URL.Scheme + "://" + u.Config.URL.Host,
		Traffic: u.Recent.Sum(now), Breaker: status.Breaker(u.Guards.Breaker.State()), Pending: u.Pending(),
	}
	if !u.Available() {
		p.Troubles = append(p.Troubles, "Every address fails its health check, so requests get 503.")
	}
	addrs := addressList{}
	for _, suffix := range slices.Sorted(maps.Keys(u.Client.Transports)) {
		for _, o := range u.Client.Transports[suffix].Stats().Origins {
			u.Client.addOrigin(addrs, &o)
		}
	}
	if d := u.Client.discovery; d != nil {
		d.addKnown(addrs)
	}
	for _, name := range slices.Sorted(maps.Keys(addrs)) {
		p.Addresses = append(p.Addresses, *addrs[name])
	}
	return p
}

// addressList gathers by name what the pools, the lookups and the health checks know.
type addressList map[string]*status.Address

func (l addressList) get(name string) *status.Address {
	if l[name] == nil {
		l[name] = &status.Address{Name: name, State: "is not in use yet"}
	}
	return l[name]
}

func (l addressList) blame(name, state, why string) {
	a := l.get(name)
	a.State, a.Why = state, why
}

func (c *Client) addOrigin(l addressList, o *evenkeel.OriginStats) {
	for _, d := range o.Decisions {
		switch {
		case d.Topic != "lookup":
		case c.discovery == nil:
			l.blame(o.Origin, "cannot be looked up", d.Reason)
		case c.discovery.service != nil:
			l.blame("Service "+c.config.Kubernetes.Name, "has no address", d.Reason)
		}
	}
	if o.Trouble != "" {
		name := cmp.Or(o.Proxy, o.Origin)
		if c.literal.IsValid() {
			name = c.literal.String()
		}
		l.blame(name, stateFor(o.Trouble), o.Trouble)
		l.get(name).InFlight += o.InFlight
	}
	for _, stats := range o.Addresses {
		if stats.State != "removed" || stats.InFlight > 0 {
			addStats(l.get(ShowAddr(stats.Addr)), stats)
		}
	}
}

// addStats takes what one transport knows of an address. The first to find fault is believed.
func addStats(a *status.Address, s evenkeel.AddressStats) {
	a.InFlight += s.InFlight
	a.Latency, a.ErrorRate = max(a.Latency, s.Latency), max(a.ErrorRate, s.ErrorRate)
	switch {
	case a.Why != "":
	case s.State == "removed":
		a.State = "is no longer listed"
	case s.State == "ejected" || s.State == "silent":
		a.State, a.Why = "is set aside", s.Trouble
	case s.Trouble != "":
		a.State, a.Why = stateFor(s.Trouble), s.Trouble
	case s.ErrorRate >= failingShare:
		a.State, a.Why = "is failing", fmt.Sprintf("%.0f%% of its recent requests got a 5xx, a 429 or no reply", 100*s.ErrorRate)
	case s.State == "returning":
		a.State = "is on trial"
	case s.Requests > 0:
		a.State = ""
	}
}

// stateFor names the trouble of an address that is not set aside.
func stateFor(trouble string) string {
	if strings.HasPrefix(trouble, "connecting") {
		return "cannot be reached"
	}
	return "seems to hang"
}

// addKnown adds the addresses that the pools are not given, and the names that lead to none.
func (d *discovery) addKnown(l addressList) {
	if v := d.checked.Load(); v != nil {
		for _, addr := range v.healthy {
			l.get(ShowAddrPort(addr))
		}
		for addr, err := range v.errs {
			l.blame(ShowAddrPort(addr), "fails its health check", err.Error())
		}
	}
	if d.service != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, target := range d.targets {
		if err := d.failing[target]; err != nil {
			l.blame(target.String(), "cannot be looked up", err.Error())
		} else if d.lastGood[target] == nil {
			l.get(target.String())
		}
		for _, addr := range d.lastGood[target] {
			l.get(ShowAddrPort(addr))
		}
	}
}
