package scenario

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"evenkeel.example/evenkeel/admit"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

// slowWork is far past the deadline, and past any salvage.
const slowWork = 2 * time.Second

type workersConfig struct {
	Workers   int
	Usual     time.Duration
	SlowShare float64
	Deadlines bool
}

// workersTier gives each request one of a few workers, and stops when its context
// ends. Its Log.Times say how long each late request kept a worker past its deadline.
var workersTier = server.NewTier("workers", func(c workersConfig, site *server.Site) error {
	w := newWorkers(c, func() bool { return site.Elapsed() >= warmup })
	site.Server.Handler, site.Times = readingDeadlines(w, c.Deadlines), w.times
	return nil
})

func readingDeadlines(h http.Handler, on bool) http.Handler {
	if on {
		return admit.Handler(h, admit.Deadlines())
	}
	return h
}

type workers struct {
	workersConfig
	busy     chan struct{}
	counting func() bool

	mu       sync.Mutex // It guards the rest.
	rng      *rand.Rand
	overruns []time.Duration
}

func newWorkers(c workersConfig, counting func() bool) *workers {
	// A fixed seed gives every contender the same faults.
	return &workers{workersConfig: c, busy: make(chan struct{}, c.Workers), counting: counting, rng: rand.New(rand.NewPCG(1, 0))}
}

func (s *workers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	stamp, err := strconv.ParseInt(r.Header.Get(stampHeader), 10, 64)
	switch {
	case err != nil:
		w.WriteHeader(http.StatusBadRequest)
	case s.work(r.Context(), time.Unix(0, stamp)):
		_, _ = w.Write(make([]byte, lab.ReplyBytes)) // The caller counts a failure.
	default:
		w.WriteHeader(http.StatusGatewayTimeout)
	}
}

func (s *workers) work(ctx context.Context, deadline time.Time) (done bool) {
	length := s.draw()
	select {
	case s.busy <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	// A request that comes late has taken nothing from the workers so far.
	from := slices.MaxFunc([]time.Time{deadline, time.Now()}, time.Time.Compare)
	select {
	case <-time.After(length):
		done = true
	case <-ctx.Done():
	}
	<-s.busy
	if past := time.Since(from); (past > 0 || !done) && s.counting() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.overruns = append(s.overruns, max(past, 0))
	}
	return done
}

func (s *workers) draw() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rng.Float64() < s.SlowShare {
		return slowWork
	}
	return s.Usual
}

func (s *workers) times() []time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.overruns)
}

type passingConfig struct {
	Client    load.Client
	Trust     []byte
	Backend   string
	Deadlines bool
}

// passingTier makes one call under each request's context, with no timeout of its own.
var passingTier = server.NewTier("passing", func(c passingConfig, site *server.Site) error {
	template, err := http.NewRequest(http.MethodGet, c.Backend, nil)
	if err != nil {
		return err
	}
	transport := c.Client.Transport(load.Setup{Trust: c.Trust})
	site.Server.Handler = readingDeadlines(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		req := template.WithContext(r.Context())
		req.Header = http.Header{stampHeader: r.Header[stampHeader]}
		passOn(w, transport, req)
	}), c.Deadlines)
	return nil
})
