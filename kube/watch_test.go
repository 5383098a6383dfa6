package kube

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/simtest"
)

func (f *fake) expectCalls(want ...string) {
	f.Helper()
	synctest.Wait()
	if got := f.takeCalls(); !slices.Equal(got, want) {
		f.Errorf("the requests were %q, want %q", got, want)
	}
}

// renewed waits until the watch that is open has ended in order.
func (f *fake) renewed() {
	for conns := f.host.Conns.Load(); f.host.Conns.Load() == conns; {
		time.Sleep(10 * time.Second)
	}
	time.Sleep(time.Second)
}

func TestEventsTakeEffectAtOnce(t *testing.T) {
	withFake(t, func(f *fake) {
		w := f.watch()
		defer w.Close()
		f.expect(w, "kube: service shop/orders: it has no EndpointSlices")
		f.send("ADDED", "a", "10.0.0.1")
		f.expect(w, "10.0.0.1")
		f.send("ADDED", "b", "10.0.0.1", "10.0.0.2")
		f.expect(w, "10.0.0.1 10.0.0.2")
		f.send("MODIFIED", "a", "10.0.0.3")
		f.expect(w, "10.0.0.1 10.0.0.2 10.0.0.3")
		f.send("DELETED", "b", "10.0.0.1", "10.0.0.2")
		f.expect(w, "10.0.0.3")
		f.expectCalls("list", "watch v0")
	})
}

func TestWatchResumesFromABookmarkWithTheNewToken(t *testing.T) {
	withFake(t, func(f *fake) {
		f.send("ADDED", "a", "10.0.0.1")
		w := f.watch()
		defer w.Close()
		f.expectCalls("list", "watch v1")
		f.send("BOOKMARK", "")
		f.rotate("second")
		f.renewed()
		f.expectCalls("watch v2")
		f.expect(w, "10.0.0.1")
		if log, open := f.logged(), f.host.Open.Load(); log != "" || open != 1 {
			f.Errorf("%d conns are open, and the log has %q", open, log)
		}
	})
}

func TestGoneLeadsToANewList(t *testing.T) {
	withFake(t, func(f *fake) {
		f.send("ADDED", "a", "10.0.0.1")
		f.send("ADDED", "b", "10.0.0.2")
		w := f.watch()
		defer w.Close()
		f.expectCalls("list", "watch v2")
		f.with(func() {
			delete(f.slices, "a")
			f.events, f.oldest = append(f.events, "lost"), 3
		})
		time.Sleep(leastPause)
		f.expect(w, "10.0.0.2")
		f.expectCalls("list", "watch v3")

		f.with(func() { f.refuse["watch"] = http.StatusGone })
		f.renewed()
		if calls := f.takeCalls(); len(calls) < 2 || calls[1] != "list" {
			f.Errorf("after 410 as a reply the requests were %q", calls)
		}
		if log := f.logged(); log != "" {
			f.Errorf("the log has %q", log)
		}
	})
}

func TestLastAnswerOutlastsTheServer(t *testing.T) {
	withFake(t, func(f *fake) {
		f.send("ADDED", "a", "10.0.0.1")
		w := f.watch()
		defer w.Close()
		f.expect(w, "10.0.0.1")
		f.stop()
		synctest.Wait()
		f.send("MODIFIED", "a", "10.0.0.2")
		time.Sleep(10 * time.Minute)
		f.expect(w, "10.0.0.1")
		simtest.Within(f, "dials in ten minutes", f.DialCount(), 120, 250)
		f.start()
		time.Sleep(mostPause)
		f.expect(w, "10.0.0.2")
		if log := f.logged(); strings.Count(log, "level=WARN") != 1 || strings.Count(log, "level=INFO") != 1 {
			f.Errorf("want one warning and one recovery in\n%s", log)
		}
	})
}

func TestServerThatVanishesIsNoticed(t *testing.T) {
	withFake(t, func(f *fake) {
		w := f.watch()
		defer w.Close()
		synctest.Wait()
		f.host.DeafUpTo.Store(f.host.Conns.Load())
		f.with(func() {
			f.slices["a"] = `{"addressType":"IPv4","ports":[{"name":"http","port":8443}],"endpoints":[{"addresses":["10.0.0.1"]}]}`
		})
		time.Sleep(pingAfter + pingTimeout + time.Second)
		f.expect(w, "10.0.0.1")
	})
}

func TestMissingPermissionNamesTheRule(t *testing.T) {
	for _, verb := range []string{"list", "watch"} {
		withFake(t, func(f *fake) {
			const rule = "namespace shop with the rule {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}"
			f.send("ADDED", "a", "10.0.0.1")
			f.with(func() { f.refuse[verb] = http.StatusForbidden })
			w := f.watch()
			defer w.Close()
			f.expect(w, rule)
			time.Sleep(time.Minute)
			f.expect(w, "403: cannot "+verb)
			f.with(func() { clear(f.refuse) })
			time.Sleep(mostPause)
			f.expect(w, "10.0.0.1")

			f.with(func() { f.refuse["list"], f.refuse["watch"] = http.StatusForbidden, http.StatusForbidden })
			f.renewed()
			f.expect(w, "10.0.0.1")
			if log := f.logged(); strings.Count(log, rule) != 2 {
				f.Errorf("want the rule twice in\n%s", log)
			}
		})
	}
}

func TestFirstFailureIsTheAnswer(t *testing.T) {
	for want, fault := range map[string]func(*fake){
		"connection refused": (*fake).stop,
		"is not accepted":    func(f *fake) { f.with(func() { f.token = "another" }) },
		"answered 307":       func(f *fake) { f.with(func() { f.refuse["list"] = http.StatusTemporaryRedirect }) },
		"with a list":        func(f *fake) { f.with(func() { f.refuse["list"] = http.StatusOK }) },
		"unknown authority":  func(f *fake) { f.cluster.CAFile = "" },
		"10.0.0.1":           func(f *fake) { f.with(func() { f.refuse["watch"] = http.StatusInternalServerError }) },
	} {
		withFake(t, func(f *fake) {
			f.send("ADDED", "a", "10.0.0.1")
			fault(f)
			w := f.watch()
			defer w.Close()
			f.expect(w, want)
		})
	}
}

func TestTriesAreSpacedOut(t *testing.T) {
	// With 200 the watch ends at once, on something that is no event.
	for status, most := range map[int]int{http.StatusTooManyRequests: 6, http.StatusGone: 60, http.StatusOK: 60} {
		withFake(t, func(f *fake) {
			f.with(func() { f.refuse["watch"] = status })
			defer f.watch().Close()
			time.Sleep(time.Minute)
			simtest.Within(f, "requests in a minute", len(f.takeCalls()), 6, most)
		})
	}
}

func TestWaitEndsWithItsContextOrTheWatch(t *testing.T) {
	withFake(t, func(f *fake) {
		f.host.Silent.Store(true)
		w := f.watch()
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		if _, err := w.Endpoints(ctx); !errors.Is(err, context.DeadlineExceeded) {
			f.Errorf("the error is %v", err)
		}
		time.AfterFunc(time.Second, func() { w.Close() })
		f.expect(w, "closed before its first answer")
	})
}

func TestCloseEndsTheWatchAndKeepsItsAnswer(t *testing.T) {
	withFake(t, func(f *fake) {
		f.send("ADDED", "a", "10.0.0.1")
		w := f.watch()
		f.expectCalls("list", "watch v1")
		w.Close()
		w.Close()
		f.send("MODIFIED", "a", "10.0.0.2")
		time.Sleep(time.Minute)
		f.expect(w, "10.0.0.1")
		f.expectCalls()
		simtest.Within(f, "open conns", f.host.Open.Load(), 0, 0)
	})
}

func TestWrongSettingsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Cluster, *Service){
		"has no name":           func(_ *Cluster, s *Service) { s.Name = "" },
		`service "orders.shop"`: func(_ *Cluster, s *Service) { s.Name = "orders.shop" },
		`service "a,b"`:         func(_ *Cluster, s *Service) { s.Name = "a,b" },
		`namespace "../x"`:      func(_ *Cluster, s *Service) { s.Namespace = "../x" },
		`port ":80"`:            func(_ *Cluster, s *Service) { s.Port = ":80" },
		"needs a namespace":     func(c *Cluster, _ *Service) { c.Namespace = "" },
		"needs a URL":           func(c *Cluster, _ *Service) { c.Server = "svc.test:443" },
		"must be https":         func(c *Cluster, _ *Service) { c.Server = "http://svc.test" },
		"no PEM certificate":    func(c *Cluster, _ *Service) { c.CAFile = c.TokenFile },
		"token.missing":         func(c *Cluster, _ *Service) { c.TokenFile += ".missing" },
	} {
		withFake(t, func(f *fake) {
			s := Service{Name: "orders"}
			spoil(&f.cluster, &s)
			if _, err := f.cluster.Watch(s); err == nil || !strings.Contains(err.Error(), want) {
				f.Errorf("the error is %v, want %q in it", err, want)
			}
		})
	}
}

func TestInClusterReadsThePod(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBERNETES_SERVICE_PORT", "6443")
	if _, err := inCluster(dir); err == nil || !strings.Contains(err.Error(), "not in a pod") {
		t.Errorf("outside a pod the error is %v", err)
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "::1")
	if _, err := inCluster(dir); err == nil || !strings.Contains(err.Error(), "automountServiceAccountToken") {
		t.Errorf("without an account the error is %v", err)
	}
	write(t, filepath.Join(dir, "namespace"), "shop\n")
	c, err := inCluster(dir)
	if err != nil || c.Server != "https://[::1]:6443" || c.Namespace != "shop" || c.TokenFile != filepath.Join(dir, "token") || c.CAFile != filepath.Join(dir, "ca.crt") {
		t.Errorf("got %+v, %v", c, err)
	}
}
