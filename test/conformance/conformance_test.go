// Package conformance runs net/http's own client tests, from GOROOT, with every
// http.Transport replaced by evenkeel.From of it, and again by shim.From of it.
//
// To run one of them and see its output:
//
//	go test -v -run TestNetHTTP/shim/TestTransportProxy$ ./conformance
package conformance

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"
)

const (
	// hangTimeout is for a test that ends by itself, on however busy a machine.
	hangTimeout = 2 * time.Minute
	// hangWait is for one that is known to wait for ever.
	hangWait = 2 * time.Second
	// atOnce exceeds the cores, because most of these tests mostly wait.
	atOnce = 6
	// fewestReached guards against an overlay that has stopped diverting.
	fewestReached = 200
)

// verdict is what became of a test.
type verdict string

const (
	aside     verdict = "do not reach the transport"
	passed    verdict = "pass as they are"
	bridged   verdict = "pass over a bridge"
	explained verdict = "fail as expected"
)

func TestNetHTTP(t *testing.T) {
	s := newSuite(t)
	names := s.names(t)
	for _, listed := range slices.Concat(slices.Collect(maps.Keys(expected)), slices.Collect(maps.Keys(expectedOfShim)),
		slices.Collect(maps.Keys(notRun)), slices.Collect(maps.Keys(timed)), long) {
		if !slices.Contains(names, listed) {
			t.Errorf("%s is listed, but net/http has no such test", listed)
		}
	}

	t.Run("From", func(t *testing.T) { s.judgeAll(t, names) })
	s.shim = true
	t.Run("shim", func(t *testing.T) { s.judgeAll(t, names) })
}

func (s suite) judgeAll(t *testing.T, names []string) {
	var mu sync.Mutex // It guards tally.
	tally := make(map[verdict]int)
	var running sync.WaitGroup
	slots := make(chan struct{}, atOnce)
	for _, name := range names {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) {
				var v verdict
				defer func() {
					mu.Lock()
					defer mu.Unlock()
					tally[v]++
				}()
				v = s.judge(t, name)
			})
		})
	}
	running.Wait()

	reached, tried := tally[passed]+tally[bridged]+tally[explained], 0
	for n := range maps.Values(tally) {
		tried += n
	}
	t.Logf("of %d tests that reach the transport, %d %s, %d %s and %d %s",
		reached, tally[passed], passed, tally[bridged], bridged, tally[explained], explained)
	if tried == len(names) && reached < fewestReached {
		t.Errorf("only %d tests reached the transport", reached)
	}
}

func (s suite) judge(t *testing.T, name string) verdict {
	if why, ok := notRun[name]; ok {
		t.Skip(why)
	}
	how := trial{limit: hangTimeout, long: slices.Contains(long, name)}
	failure, fails := expected[name]
	if s.shim && !fails {
		failure, fails = expectedOfShim[name]
	}
	if !fails || s.shim && failure.shimPasses {
		got := s.mustPass(t, name, how)
		if got.shows("skipping .*short mode") {
			t.Error("-short skips this test: see that it stays on loopback, and list it as long or as not run")
		}
		if !got.reached(name) {
			t.Log("passes, but sends nothing through Evenkeel")
			return aside
		}
		return passed
	}

	plain := how
	if failure.symptom == hangs {
		plain.limit = hangWait
	}
	switch got := s.run(name, plain); {
	case got.passed:
		t.Fatalf("passes, though it is expected to fail because it %s", failure.why)
	case !got.shows(failure.symptom):
		t.Fatalf("fails without %q, so for some other reason:\n%s", failure.symptom, got.output)
	}
	t.Logf("fails as it stands, because it %s", failure.why)
	how.bridge, how.skip = failure.bridge, failure.skip
	if how.bridge == "" && how.skip == "" {
		return explained
	}
	if !s.mustPass(t, name, how).reached(name) {
		t.Error("nothing is left of the test over its bridge")
	}
	return bridged
}

// mustPass tries again only a test that is known to race with the clock.
func (s suite) mustPass(t *testing.T, name string, how trial) result {
	got := s.run(name, how)
	race, racy := timed[name]
	if how.long && !racy {
		race, racy = leakCheck, true
	}
	for range retries {
		if got.passed || !racy || !got.shows(race.symptom) {
			break
		}
		t.Logf("tried again, because it %s:\n%s", race.why, got.output)
		got = s.run(name, how)
	}
	if !got.passed {
		t.Fatal(got.output)
	}
	return got
}
