package simtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// hangs makes the last replica take requests and answer none, from then on.
func (s *stage) hangs(from time.Duration) {
	s.handle = func(i int, rw http.ResponseWriter, r *http.Request) {
		if i == s.replicas-1 && s.age() >= from {
			<-r.Context().Done()
			return
		}
		work(rw, r)
	}
}

// cancelAfter gives up by a cancel, as an errgroup or a caller that hangs up does.
func (s *stage) cancelAfter(target string, d time.Duration) error {
	ctx, cancel := context.WithCancel(s.over)
	defer cancel()
	defer time.AfterFunc(d, cancel).Stop()
	return s.send(ctx, http.MethodGet, target, 0)
}

func TestHungReplica(t *testing.T) {
	for _, timeout := range []time.Duration{time.Second, 30 * time.Second} {
		compare(t, fmt.Sprint("deadline ", timeout), "cleartext", scene{replicas: 3, play: func(s *stage) {
			s.hangs(5 * time.Second)
			offer(50, time.Minute, func() { s.get("/?20ms", timeout) })
		}})
	}
	compare(t, "cancels", "cleartext", scene{replicas: 3, play: func(s *stage) {
		s.hangs(5 * time.Second)
		offer(50, time.Minute, func() { s.judge(func() error { return s.cancelAfter("/?20ms", time.Second) }) })
	}})
	compare(t, "workers without deadlines", "cleartext", scene{replicas: 3, play: func(s *stage) {
		s.hangs(2 * time.Second)
		ctx, cancel := context.WithCancel(s.over)
		time.AfterFunc(21*time.Second, cancel)
		Together(32, func() {
			for s.age() < 20*time.Second {
				s.judge(func() error { return s.send(ctx, http.MethodGet, "/?50ms", 0) })
				time.Sleep(rand.N(100 * ms))
			}
		})
	}})
	for name, request := range map[string]func(*stage) error{
		"serial cancels":   func(s *stage) error { return s.cancelAfter("/?20ms", time.Second) },
		"serial deadlines": func(s *stage) error { return s.send(s.over, http.MethodGet, "/?20ms", time.Second) },
	} {
		compare(t, name, "cleartext", scene{replicas: 3, play: func(s *stage) {
			s.list(2, 0, 1)
			s.hangs(5 * time.Second)
			for range 100 {
				s.judge(func() error { return request(s) })
				time.Sleep(time.Second)
			}
		}})
	}
}

// logins makes each replica serve /private only after a /login of its own.
func (s *stage) logins() {
	known := make([]atomic.Bool, s.replicas)
	s.handle = func(i int, rw http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/login":
			known[i].Store(true)
		case r.URL.Path == "/private" && !known[i].Load():
			rw.WriteHeader(http.StatusUnauthorized)
			return
		case r.URL.Path == "/broken":
			rw.WriteHeader(http.StatusServiceUnavailable)
			return
		case r.URL.Path == "/stream":
			rw.(http.Flusher).Flush()
		}
		work(rw, r)
	}
}

func TestSerialLogin(t *testing.T) {
	session := func(s *stage, between func(i int)) {
		s.get("/login", time.Second)
		for i := range 200 {
			between(i)
			s.get("/private?10ms", time.Second)
			time.Sleep(50 * ms)
		}
	}
	compare(t, "beside a stream", "tls h2", scene{replicas: 3, play: func(s *stage) {
		s.logins()
		go s.send(s.over, http.MethodGet, "/stream?30s", 0) //nolint:errcheck // It is not judged.
		time.Sleep(100 * ms)
		session(s, func(int) {})
	}})
	compare(t, "hedged", "tls h2", scene{replicas: 3, hedge: true, play: func(s *stage) {
		s.logins()
		session(s, func(i int) {
			if i == 100 {
				s.get("/private?100ms", time.Second)
			}
		})
	}})
}

func TestServerClosesUnannounced(t *testing.T) {
	for _, every := range []int64{1, 2, 4, 10} {
		for _, callers := range []int{1, 20} {
			compare(t, fmt.Sprintf("every %d, %d callers", every, callers), "cleartext", scene{play: func(s *stage) {
				s.handle = func(_ int, rw http.ResponseWriter, r *http.Request) {
					c := r.Context().Value(connKey{}).(*servedConn)
					rw.Header().Set("Content-Length", "2")
					work(rw, r)
					if c.requests.Add(1) == every {
						rw.(http.Flusher).Flush()
						time.Sleep(ms)
						c.Close()
					}
				}
				Together(callers, func() {
					for range 400 / callers {
						s.get("/?5ms", time.Second)
					}
				})
			}})
		}
	}
}

func TestRestartUnderAFanOut(t *testing.T) {
	for _, n := range []int{50, 500} {
		compare(t, fmt.Sprint(n), "cleartext", scene{play: func(s *stage) {
			Together(n, func() { s.get("/?200ms", 5*time.Second) })
			time.AfterFunc(100*ms, func() { s.cut(0) })
			Together(n, func() { s.get("/?200ms", 5*time.Second) })
		}})
	}
}

func TestColdBurst(t *testing.T) {
	compare(t, "50 far", "cleartext tls h2", scene{rtt: 150 * ms, play: func(s *stage) { Together(50, func() { s.get("/?20ms", 700*ms) }) }})
	compare(t, "5000 far", "cleartext", scene{rtt: 100 * ms, play: func(s *stage) { Together(5000, func() { s.get("/?500ms", time.Second) }) }})
	compare(t, "400 on ten streams", "h2", scene{rtt: 50 * ms, streams: 10, play: func(s *stage) { Together(400, func() { s.get("/?1s", 0) }) }})
	for _, replicas := range []int{1, 4} {
		compare(t, fmt.Sprint("slow dials, replicas ", replicas), "cleartext tls", scene{replicas: replicas, play: func(s *stage) {
			s.beforeDial = func(ctx context.Context, _ int) error { sleep(ctx, time.Second); return nil }
			offer(100, 3*time.Second, func() { s.get("/?500ms", 2*time.Second) })
		}})
	}
	compare(t, "lost first SYN", "cleartext tls", scene{play: func(s *stage) {
		var dials atomic.Int64
		s.beforeDial = func(ctx context.Context, _ int) error {
			if dials.Add(1) == 1 {
				sleep(ctx, time.Second)
			}
			return nil
		}
		Together(100, func() { s.get("/?10ms", 200*ms) })
	}})
	for _, replicas := range []int{50, 1000} {
		compare(t, fmt.Sprint("addresses ", replicas), "cleartext h2", scene{replicas: replicas, rtt: 40 * ms, play: func(s *stage) {
			offer(300, 3*time.Second, func() { s.get("/?20ms", time.Second) })
		}})
	}
}

func TestRefusalsComePromptly(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		compare(t, fmt.Sprint(replicas), "cleartext", scene{replicas: replicas, rtt: 80 * ms, play: func(s *stage) {
			s.beforeDial = func(context.Context, int) error { return syscall.ECONNREFUSED }
			offer(1500, 3*time.Second, func() {
				s.judge(func() error {
					if err := s.send(s.over, http.MethodGet, "/", 0); !errors.Is(err, syscall.ECONNREFUSED) {
						return fmt.Errorf("no refusal: %v", err)
					}
					return nil
				})
			})
		}})
	}
}

func TestRollingRestart(t *testing.T) {
	compare(t, "3 replicas", "cleartext tls h2", scene{replicas: 3, play: rolling})
}

// rolling takes each replica down in turn, for three seconds.
func rolling(s *stage) {
	down := func(i int) bool { return int(s.age()/(3*time.Second)) == i+1 }
	s.beforeDial = func(_ context.Context, i int) error {
		if down(i) {
			return syscall.ECONNREFUSED
		}
		return nil
	}
	for i := range s.replicas {
		time.AfterFunc(time.Duration(i+1)*3*time.Second, func() { s.cut(i) })
	}
	offer(60, 14*time.Second, func() { s.get("/?10ms", 200*ms) })
}

func TestDNSMoves(t *testing.T) {
	for _, rate := range []float64{1, 50} {
		compare(t, fmt.Sprint("old address is silent, rate ", rate), "cleartext", scene{replicas: 2, noKeepAlive: true, play: func(s *stage) {
			s.list(0)
			time.AfterFunc(5500*ms, func() { s.list(1) })
			s.beforeDial = func(ctx context.Context, i int) error {
				if i == 0 && s.age() > 5500*ms {
					sleep(ctx, 20*time.Second)
					return syscall.ETIMEDOUT
				}
				return nil
			}
			offer(rate, 20*time.Second, func() { s.get("/?10ms", 200*ms) })
		}})
	}
}

func TestHedgesDoNoHarm(t *testing.T) {
	for _, conns := range []int{0, 2} {
		compare(t, fmt.Sprint("slow paths, conns ", conns), "cleartext h2", scene{replicas: 2, hedge: true, maxConns: conns, play: func(s *stage) {
			offer(20, 30*time.Second, func() {
				if rand.N(10) == 0 {
					s.get("/?300ms", time.Second)
				} else {
					s.get("/?10ms", time.Second)
				}
			})
		}})
	}
	compare(t, "one replica answers 503 at once", "cleartext h2", scene{replicas: 2, hedge: true, play: func(s *stage) {
		s.handle = func(i int, rw http.ResponseWriter, r *http.Request) {
			if i == 1 {
				rw.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			work(rw, r)
		}
		for i := range 1000 {
			s.get([]string{"/?200ms", "/?10ms"}[min(i%15, 1)], time.Second)
		}
	}})
	compare(t, "the server allows one request at a time", "cleartext", scene{hedge: true, play: func(s *stage) {
		var busy atomic.Int64
		s.handle = func(_ int, rw http.ResponseWriter, r *http.Request) {
			defer busy.Add(-1)
			if busy.Add(1) > 1 {
				rw.WriteHeader(http.StatusTooManyRequests)
				return
			}
			work(rw, r)
		}
		for i := range 1000 {
			s.get([]string{"/?200ms", "/?10ms"}[min(i%15, 1)], time.Second)
		}
	}})
}

func TestMostReplicasAreBad(t *testing.T) {
	for _, bad := range []string{"refuse", "ignore", "reset"} {
		compare(t, "7 of 10 "+bad, "tls h2", scene{replicas: 10, rtt: 10 * ms, play: func(s *stage) {
			s.beforeDial = func(ctx context.Context, i int) error {
				switch {
				case i < 3 || s.age() < 2*time.Second:
					return nil
				case bad == "ignore":
					sleep(ctx, 20*time.Second)
					return syscall.ETIMEDOUT
				case bad == "reset":
					time.AfterFunc(ms, func() { s.cut(i) })
					return nil
				}
				return syscall.ECONNREFUSED
			}
			time.AfterFunc(2*time.Second, func() {
				for i := 3; i < 10; i++ {
					s.cut(i)
				}
			})
			offer(100, 15*time.Second, func() { s.get("/?20ms", time.Second) })
		}})
	}
	compare(t, "3 of 4 hang", "cleartext", scene{replicas: 4, play: func(s *stage) {
		s.handle = func(i int, rw http.ResponseWriter, r *http.Request) {
			if i > 0 && s.age() > 3*time.Second {
				<-r.Context().Done()
				return
			}
			work(rw, r)
		}
		offer(50, time.Minute, func() { s.get("/?20ms", time.Second) })
	}})
	for _, rate := range []float64{2, 10} {
		compare(t, fmt.Sprint("1 of 2 hangs, rate ", rate), "cleartext", scene{replicas: 2, play: func(s *stage) {
			s.hangs(20 * time.Second)
			offer(rate, 5*time.Minute, func() { s.get("/?200ms", 10*time.Second) })
		}})
	}
}

func TestSilentIPv6(t *testing.T) {
	for name, c := range map[string]scene{"pooled": {}, "one conn": {maxConns: 1}, "no keep-alives": {noKeepAlive: true}, "one of each": {six: 1}} {
		for _, callers := range []int{1, 40} {
			c.six, c.rtt = cmp.Or(c.six, 4), 20*ms
			c.replicas = 2 * c.six
			c.play = func(s *stage) {
				s.beforeDial = func(ctx context.Context, i int) error {
					if i >= s.six {
						return nil
					}
					sleep(ctx, 30*time.Second)
					return syscall.ETIMEDOUT
				}
				for _, pause := range []time.Duration{0, time.Second, 15 * time.Second, 70 * time.Second, 5 * time.Minute} {
					time.Sleep(pause)
					Together(callers, func() { s.get("/?10ms", 5*time.Second) })
				}
			}
			compare(t, fmt.Sprint(name, ", callers ", callers), "cleartext tls h2", c)
		}
	}
}
