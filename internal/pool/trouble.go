package pool

import (
	"fmt"
	"net/netip"
	"time"
)

// These say what the pool knows of its addresses. They decide nothing.

// leastHang is the shortest silence that is worth an operator's look.
const leastHang = 2 * time.Second

// trouble says in plain words what is wrong with an address, if anything is.
func (s *addressSet) trouble(a *address, now time.Time) string {
	// If one of a few attempts has been given up, that may have been long before the last was sent.
	many, since := a.owed >= s.manyOwed(), a.usedAt
	if many || a.heads >= a.owed {
		since = a.owedFrom
	}
	hung := a.owed > 0 && now.Sub(since) > max(4*s.latency.Likely(), leastHang)
	switch {
	case !a.listed:
		return ""
	case a.dialErr != nil && a.suspect(now) && !a.heardAt.After(a.troubleAt):
		return "connecting fails: " + a.dialErr.Error()
	case a.hanging():
		return "connecting hangs"
	case hung && many && (a.heads > 0 || now.Sub(a.usedAt) < troubleLife):
		return fmt.Sprintf("it has answered none of its last %d requests, in %v", a.owed, now.Sub(since).Round(time.Second))
	case hung && a.heads > 0 && s.heardAt.Sub(since) > leastHang:
		return fmt.Sprintf("it has answered nothing for %v, while its peers do", now.Sub(since).Round(time.Second))
	case a.state == ejected:
		return a.ejectedFor
	case a.state == silent:
		return "nothing comes from it"
	}
	return ""
}

// Usable returns up to most of the addresses that a request could be sent to now.
func (o *Origin) Usable(most int) (addrs []netip.AddrPort) {
	now := o.lock().now
	defer o.mu.Unlock()
	s := &o.tcp.addrs
	for _, a := range s.all {
		if len(addrs) < most && a.ip.IsValid() && s.drawbacksOf(a, new(Want), now, true).unwell == 0 {
			addrs = append(addrs, a.ip)
		}
	}
	return addrs
}
