package tally

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics/internal/metricstest"
)

const api = "https://api.example:443"

// value returns a sample of the series for origin, and whether there is one.
func value(all []Series, origin, prom, label string) (float64, bool) {
	for _, s := range all {
		for sample, v := range s.Values {
			if s.Origin == origin && sample.Metric.Prom == prom && sample.Label == label {
				return v, true
			}
		}
	}
	return 0, false
}

func wantRequests(t *testing.T, g *Group, want float64) {
	t.Helper()
	if got, _ := value(g.Series(), api, "requests_total", ""); got != want {
		t.Errorf("requests = %v, want %v", got, want)
	}
}

func TestForgottenOriginKeepsCountersAndLosesGauges(t *testing.T) {
	source := metricstest.Of(metricstest.Full())
	g := Single(source)
	wantRequests(t, g, 100)

	source.Origins = nil
	wantRequests(t, g, 100)
	if v, ok := value(g.Series(), api, "connections", "idle"); v != 0 || !ok {
		t.Errorf("idle connections = %v (present: %v), want 0", v, ok)
	}
	if v, ok := value(g.Series(), api, "rtt_seconds", ""); ok {
		t.Errorf("RTT is still %v", v)
	}

	source.Origins = []evenkeel.OriginStats{metricstest.Full()}
	wantRequests(t, g, 200)
}

func TestOriginForgottenAndMetAgainBetweenReads(t *testing.T) {
	source := metricstest.Of(evenkeel.OriginStats{Origin: api, Requests: 5, Dials: 5})
	g := Single(source)
	wantRequests(t, g, 5)
	source.Origins[0] = evenkeel.OriginStats{Origin: api, Requests: 7, Dials: 1}
	wantRequests(t, g, 12)
}

func TestReplacement(t *testing.T) {
	old := metricstest.Of(evenkeel.OriginStats{Origin: api, Requests: 5})
	g := Single(old)
	g.Set(DefaultName, old)
	wantRequests(t, g, 5)

	old.Origins[0].Requests = 8 // never scraped
	g.Set(DefaultName, metricstest.Of(evenkeel.OriginStats{Origin: api, Requests: 20}))
	wantRequests(t, g, 28)

	g.Delete(DefaultName)
	if all := g.Series(); len(all) != 0 {
		t.Errorf("after Delete: %v", all)
	}
}

func TestSourceThatCannotBeCompared(t *testing.T) {
	source := metricstest.Func(metricstest.Of(evenkeel.OriginStats{Origin: api, Requests: 5}).Stats)
	g := Single(source)
	g.Set(DefaultName, source)
	wantRequests(t, g, 5)
}

func TestBusiestOriginsGetSeries(t *testing.T) {
	origins := append(metricstest.Many(0, 3*MaxOrigins), evenkeel.OriginStats{Origin: api, Requests: 2})
	all := Single(metricstest.Of(origins...)).Series()
	if _, ok := value(all, api, "requests_total", ""); !ok {
		t.Error("the busiest origin has no series")
	}
	if v, _ := value(all, "", "connections", "idle"); v != 2*MaxOrigins+1 {
		t.Errorf("overflow has %v idle connections", v)
	}
	if v, ok := value(all, "", "rtt_seconds", ""); ok {
		t.Errorf("overflow has an RTT of %v", v)
	}
}

func TestSeriesAreBoundedMonotonicAndExact(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		source := metricstest.Of()
		g := Single(source)
		made, before := 0.0, map[Key]float64{}
		for range 6 {
			// A window of origins moves about. Those that stay in it make one
			// more request, and the others are forgotten.
			known := map[string]uint64{}
			for _, o := range source.Origins {
				known[o.Origin] = o.Requests
			}
			if reload := random.IntN(2) == 0; reload {
				source, known = metricstest.Of(), nil
				g.Set(DefaultName, source)
			}
			source.Origins = metricstest.Many(random.IntN(151), random.IntN(121))
			for i := range source.Origins {
				source.Origins[i].Requests += known[source.Origins[i].Origin]
				made++
			}

			all, sum := g.Series(), 0.0
			if len(all) > MaxOrigins+1 || len(all) < len(before) {
				t.Fatalf("seed %d: %d series after %d", seed, len(all), len(before))
			}
			for _, s := range all {
				v, _ := value([]Series{s}, s.Origin, "requests_total", "")
				if v < before[s.Key] {
					t.Fatalf("seed %d: %v fell from %v to %v", seed, s.Key, before[s.Key], v)
				}
				before[s.Key] = v
				sum += v
			}
			if sum != made {
				t.Fatalf("seed %d: series sum to %v, want %v", seed, sum, made)
			}
		}
	}
}

func TestConcurrentReadsCountOnce(t *testing.T) {
	var requests atomic.Uint64
	g := Single(metricstest.Func(func() evenkeel.Stats {
		return metricstest.Of(evenkeel.OriginStats{Origin: api, Requests: requests.Add(1)}).Stats()
	}))
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 100 {
				g.Series()
			}
		})
	}
	wg.Wait()
	wantRequests(t, g, 801)
}

func TestEveryCounterHasAMetric(t *testing.T) {
	for field := range reflect.TypeFor[evenkeel.OriginStats]().Fields() {
		if field.Type.Kind() != reflect.Uint64 {
			continue
		}
		var o evenkeel.OriginStats
		before := valuesOf(&o)
		reflect.ValueOf(&o).Elem().FieldByIndex(field.Index).SetUint(1)
		if maps.Equal(before, valuesOf(&o)) {
			t.Errorf("no metric shows %s", field.Name)
		}
	}
}

func TestSourcesPastTheLimitAreSummed(t *testing.T) {
	var g Group
	g.Set("unused", metricstest.Of())
	for i := range MaxSources {
		g.Set(strconv.Itoa(i), metricstest.Of(metricstest.Many(i, 1)...))
	}
	g.Series()
	want := func(series int, requests, idle float64) {
		t.Helper()
		all := g.Series()
		gotRequests, _ := value(all, "", "requests_total", "")
		gotIdle, _ := value(all, "", "connections", "idle")
		if len(all) != series || gotRequests != requests || gotIdle != idle {
			t.Errorf("%d series, and the others have %v requests and %v idle connections", len(all), gotRequests, gotIdle)
		}
	}
	late := metricstest.Of(metricstest.Many(0, 2)...)
	g.Set("late", late)
	g.Set("later", metricstest.Of(metricstest.Many(0, 1)...))
	want(MaxSources+1, 3, 3)
	late.Origins[0].Requests += 4
	want(MaxSources+1, 7, 3)
	g.Delete("late")
	g.Delete("0")
	want(MaxSources, 7, 1)
	g.Set("heir", metricstest.Of(metricstest.Full()))
	want(MaxSources+1, 7, 1)
}
