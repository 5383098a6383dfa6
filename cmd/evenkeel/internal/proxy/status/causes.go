package status

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"
)

const (
	// troubleShare of requests failing is more than most services' budget for errors.
	troubleShare = 0.01
	// Callers give up and run into limits every day. That is trouble once it is so
	// with commonShare of the requests, and with leastCommon of them.
	commonShare, leastCommon = 0.25, 5
	// maxFaults bounds the faults that are named for one part.
	maxFaults = 4
	// So many addresses are named among the causes. The table says why for the rest.
	namedAddresses = 3
)

// causes says what is wrong with a part, the root of it first. It is empty if nothing is.
// The faults of a route that one of its upstreams in trouble explains are left to that.
func (p *Part) causes(now time.Time, troubled map[string]bool, show func(netip.AddrPort) string) (all []string) {
	if b := p.Breaker; b.Open {
		next := "The next request is a trial."
		if wait := b.NextTrial.Sub(now); wait > 0 {
			next = "The next trial is in " + seconds(wait) + "."
		}
		all = append(all, fmt.Sprintf("Its breaker has been open for %s, so requests get 503. The last failure was %s. %s", seconds(now.Sub(b.Since)), b.Why, next))
	}
	all = append(all, p.Troubles...)
	all = append(all, addressCauses(p.Addresses)...)

	faults := p.Traffic.notable()
	explained := false
	for _, name := range p.Upstreams {
		if troubled[name] && faults != nil {
			all, explained = append(all, "Upstream "+name+" is in trouble."), true
		}
	}
	if explained {
		faults = slices.DeleteFunc(faults, func(o Occurrences) bool { return !o.Own })
	}
	for _, o := range faults[:min(len(faults), maxFaults)] {
		all = append(all, o.describe(show))
	}
	return all
}

// addressCauses names the first few addresses in trouble.
func addressCauses(addrs []Address) (all []string) {
	bad := 0
	for _, a := range addrs {
		if a.Why == "" {
			continue
		}
		bad++
		if bad <= namedAddresses {
			all = append(all, fmt.Sprintf("%s %s: %s.", a.Name, a.State, a.Why))
		}
	}
	if bad > namedAddresses {
		all = append(all, fmt.Sprintf("Addresses in trouble: %d of %d.", bad, len(addrs)))
	}
	return all
}

// notable returns the faults that amount to trouble.
func (t Traffic) notable() (all []Occurrences) {
	for _, o := range t.Faults {
		common := o.Count >= leastCommon && float64(o.Count) >= commonShare*float64(t.Requests)
		switch class := o.class(); {
		case class == Failed && t.Share(Failed) >= troubleShare,
			common && (class == GivenUp || o.Status == http.StatusTooManyRequests):
			all = append(all, o)
		}
	}
	return all
}

func (o Occurrences) describe(show func(netip.AddrPort) string) string {
	requests := plural(o.Count, "request")
	var text string
	switch {
	case o.Reason == "" && o.Own:
		text = fmt.Sprintf("%s got the route's own %d", requests, o.Status)
	case o.Reason == "":
		text = fmt.Sprintf("%s got %d from the upstream", requests, o.Status)
	default:
		text = fmt.Sprintf("%s ended as %d %s: %s", requests, o.Status, o.Reason, o.Meaning)
	}
	switch {
	case o.Addr.IsValid() && o.Err != nil:
		return fmt.Sprintf("%s. The last was at %s: %v.", text, show(o.Addr), o.Err)
	case o.Addr.IsValid():
		return fmt.Sprintf("%s. The last was at %s.", text, show(o.Addr))
	case o.Err != nil:
		return fmt.Sprintf("%s. The last error: %v.", text, o.Err)
	}
	return text + "."
}
