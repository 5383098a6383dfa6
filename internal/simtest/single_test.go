package simtest

import (
	"slices"
	"testing"
	"time"
)

func TestDisableBalancingStaysAtOneAddressWhileItWorks(t *testing.T) {
	InBothProtocols(t, func(w *World, http2 bool) {
		w.DisableBalancing = true
		hosts, ips := w.Fleet(3, http2, After(50*time.Millisecond))
		wantOnly := func(i int) {
			w.Helper()
			got, want := w.Steady(time.Minute, hosts...), make([]int64, 3)
			if want[i] = 6000; !slices.Equal(got, want) {
				w.Errorf("the addresses got %v, want %v", got, want)
			}
		}
		Together(20, func() { w.Get(SecureURL) })
		w.Answer(ips[1], ips[2], ips[0])
		wantOnly(0)
		Within(w, "conns to the others", hosts[1].Conns.Load()+hosts[2].Conns.Load(), 0, 0)
		if d := Decision(w.Origin(), "balancing"); d.Choice != "off" {
			w.Errorf("the decision is %+v", d)
		}

		hosts[0].Silent.Store(true)
		w.Load(100, 5*time.Second, time.Second)
		hosts[0].Silent.Store(false)
		wantOnly(1)

		w.Answer(ips[2])
		w.Steady(time.Minute)
		w.Answer(ips...)
		wantOnly(2)
	})
}
