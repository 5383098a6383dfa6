package simtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel"
)

var (
	seeds   = flag.String("seeds", "0:36", "the workloads to judge, as FIRST:END")
	verbose = flag.Bool("events", false, "print Evenkeel's events and its Stats")
	subject = flag.String("subject", "evenkeel", `what is judged against net/http; "control" shows the noise`)
)

// contenders make the transports, from the same settings.
var contenders = map[string]func(s *site, config *tls.Config, maxConns int) http.RoundTripper{
	"control": func(s *site, config *tls.Config, maxConns int) http.RoundTripper {
		return &http.Transport{
			DialContext: s.dial, TLSClientConfig: config, MaxConnsPerHost: maxConns, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: 1000, IdleConnTimeout: 90 * time.Second, TLSHandshakeTimeout: 10 * time.Second,
		}
	},
	"evenkeel": func(s *site, config *tls.Config, maxConns int) http.RoundTripper {
		t := &evenkeel.Transport{DialContext: s.dial, Resolver: s, TLSClientConfig: config, MaxConnsPerHost: maxConns}
		if *verbose {
			t.Logger = slog.Default()
		}
		return t
	},
}

// score is how a contender fared with the requests that were meant to succeed.
type score struct {
	requests, failures, dials int
	p99                       time.Duration // It leaves out long polls and failures.
	errors                    map[string]int
}

func (s score) String() string {
	return fmt.Sprintf("%d of %d failed, p99 %v, %d dials %v", s.failures, s.requests, s.p99.Round(ms/10), s.dials, s.errors)
}

// worse reports whether s is clearly worse than other.
func (s score) worse(other score, rtt time.Duration) bool {
	margin := max(5, s.requests/100, other.failures/5)
	if s.failures > other.failures+margin {
		return true
	}
	return s.failures >= other.failures && s.p99 > other.p99*3/2+2*rtt+20*ms
}

func (j *job) send(rt http.RoundTripper, scheme string) error {
	ctx, cancel := context.WithTimeout(context.Background(), j.deadline)
	defer cancel()
	url := fmt.Sprintf("%s://o%d.test/%s?%dns", scheme, j.origin, j.kind, j.work)
	req := NewRequest(ctx, http.MethodGet, url, nil)
	if j.body > 0 {
		req = NewRequest(ctx, http.MethodPost, url, bytes.NewReader(make([]byte, j.body)))
	}
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", resp.StatusCode)
	}
	if !j.unread {
		_, err = io.Copy(io.Discard, resp.Body)
	}
	return err
}

// play runs a workload through a contender. luck seeds the network's chance events.
//
// On HTTP/2 net/http keeps to one replica, so whether that is the odd one would
// decide the match by itself. Each replica is therefore the odd one in turn, and
// the score is the sum.
func play(t *testing.T, contender string, w workload, all []series, luck uint64) score {
	result := score{errors: map[string]int{}}
	var took []time.Duration
	for w.OddReplica = 0; w.OddReplica == 0 || w.Odd != "" && w.OddReplica < w.Replicas; w.OddReplica++ {
		took = append(took, playOnce(t, contender, w, all, luck, &result)...)
	}
	slices.Sort(took)
	if len(took) > 0 {
		result.p99 = took[len(took)*99/100]
	}
	return result
}

// playOnce adds to result, and returns the times of the requests that count for p99.
func playOnce(t *testing.T, contender string, w workload, all []series, luck uint64, result *score) (took []time.Duration) {
	synctest.Test(t, func(*testing.T) {
		s := startSite(&w, rand.New(rand.NewPCG(luck, 3)))
		scheme, maxConns := "https", 0
		if w.Protocol == "cleartext" {
			scheme = "http"
		}
		if w.Limit == "conns" {
			maxConns = w.Size
		}
		// Cheap handshakes save real time, and make no difference in fake time.
		rt := contenders[contender](s, &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}, maxConns)

		var mu sync.Mutex // It guards result and took.
		do := func(j *job) {
			start := time.Now()
			err := j.send(rt, scheme)
			if j.futile {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			result.requests++
			if err != nil {
				result.failures++
				result.errors[err.Error()[strings.LastIndex(err.Error(), ":")+1:]]++
			} else if j.kind != "poll" {
				took = append(took, time.Since(start))
			}
		}
		var callers sync.WaitGroup
		event := time.AfterFunc(w.Length/2+time.Microsecond, s.happen)
		for _, series := range all {
			callers.Go(func() {
				time.Sleep(series.from)
				for _, j := range series.jobs {
					time.Sleep(j.after)
					if w.Shape == "closed" {
						do(&j)
					} else {
						callers.Go(func() { do(&j) })
					}
				}
			})
		}
		callers.Wait()
		event.Stop()
		if ours, ok := rt.(*evenkeel.Transport); ok && *verbose {
			fmt.Printf("%+v\n", ours.Stats())
		}
		(&http.Client{Transport: rt}).CloseIdleConnections()
		for range 2 { // A restart may still be under way the first time.
			s.stop()
			time.Sleep(time.Minute)
		}
		result.dials += s.dials
	})
	return took
}

// Each contender draws lots of its own, and net/http is now and then worse than
// itself. So a workload that came out worse is played again, and it fails the
// test only if it comes out so each time. The counts are those of the first play.
func TestWorkloadsAreNoWorseThanOnNetHTTP(t *testing.T) {
	const replays = 4
	var first, end uint64
	if _, err := fmt.Sscanf(*seeds, "%d:%d", &first, &end); err != nil || end <= first || contenders[*subject] == nil {
		t.Fatalf("want -seeds FIRST:END, and -subject evenkeel or control")
	}
	var worse, better, always int
	for seed := first; seed < end; seed++ {
		w := drawWorkload(seed)
		all := w.schedule(seed)
		match := func(round uint64) (control, ours score) {
			return play(t, "control", w, all, seed<<8+2*round), play(t, *subject, w, all, seed<<8+2*round+1)
		}
		control, ours := match(0)
		if control.worse(ours, w.RTT) {
			better++
		}
		if !ours.worse(control, w.RTT) {
			continue
		}
		worse++
		again := uint64(0)
		for ; again < replays; again++ {
			if control, ours := match(1 + again); !ours.worse(control, w.RTT) {
				break
			}
		}
		if again == replays {
			always++
		}
		described, _ := json.Marshal(w)
		t.Logf("seed %d is worse, %d times in a row: %s\ncontrol: %v\n%s: %v", seed, 1+again, described, control, *subject, ours)
	}
	t.Logf("of %d workloads, %d are worse and %d better", end-first, worse, better)
	if always > int(end-first)/100 {
		t.Errorf("%d workloads are worse every time", always)
	}
}

func TestWhatCountsAsWorse(t *testing.T) {
	control := score{requests: 1000, failures: 100, p99: 100 * ms}
	for _, c := range []struct {
		failures int
		p99      time.Duration
		worse    bool
	}{{120, 100 * ms, false}, {121, ms, true}, {100, 190 * ms, false}, {100, 191 * ms, true}, {50, time.Second, false}} {
		if got := (score{requests: 1000, failures: c.failures, p99: c.p99}).worse(control, 10*ms); got != c.worse {
			t.Errorf("%+v: worse is %v", c, got)
		}
	}
}
