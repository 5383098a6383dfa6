package simtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/h2/h2test"
	"evenkeel.example/evenkeel/internal/memnet"
	"evenkeel.example/evenkeel/internal/testcert"
)

// h2Site is an origin that speaks only HTTP/2, and a transport that reaches it.
type h2Site struct {
	*testing.T
	transport *evenkeel.Transport
	conns     atomic.Int64
}

// h2Scripted runs test against an origin that plays script on each connection,
// of which the first has number 1. One that a script leaves stays open and silent.
func h2Scripted(t *testing.T, script func(p *h2test.Peer, conn int), test func(*h2Site)) {
	synctest.Test(t, func(t *testing.T) {
		certificate, roots := testcert.New("h2.test")
		listener := memnet.Listen()
		defer listener.Close()
		s := &h2Site{T: t, transport: &evenkeel.Transport{
			Proxy: http.ProxyURL(nil), DialContext: listener.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots},
		}}
		defer s.transport.Close()
		go func() {
			for {
				raw, err := listener.Accept()
				if err != nil {
					return
				}
				context.AfterFunc(t.Context(), func() { raw.Close() })
				go func(conn int) {
					secure := tls.Server(raw, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2"}})
					if p, err := h2test.New(secure); err == nil {
						script(p, conn)
					} else {
						raw.Close()
					}
				}(int(s.conns.Add(1)))
			}
		}()
		test(s)
	})
}

func (s *h2Site) send(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://h2.test"+path, body)
	if err != nil {
		return nil, err
	}
	return s.transport.RoundTrip(req)
}

// fetch returns the body of the reply to a request that has a time limit.
func (s *h2Site) fetch(limit time.Duration, method, path string, body io.Reader) (string, error) {
	ctx, cancel := context.WithTimeout(s.Context(), limit)
	defer cancel()
	res, err := s.send(ctx, method, path, body)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	reply, err := io.ReadAll(res.Body)
	return string(reply), err
}

func (s *h2Site) want(reply string, limit time.Duration, method, path string, body io.Reader) {
	s.Helper()
	if got, err := s.fetch(limit, method, path, body); got != reply || err != nil {
		s.Errorf("%s %s: got %q and %v, want %q", method, path, got, err, reply)
	}
}

// h2Counter handles frames by answering each request with the size of its body.
func h2Counter(p *h2test.Peer) func(h2test.Frame) bool {
	sizes := make(map[uint32]int)
	return func(f h2test.Frame) bool {
		if f.Type == http2.FrameData && len(f.Data) > 0 {
			sizes[f.StreamID] += len(f.Data)
			_ = p.WriteWindowUpdate(0, f.Length)
			_ = p.WriteWindowUpdate(f.StreamID, f.Length)
		}
		if f.End {
			p.Reply(f.StreamID, strconv.Itoa(sizes[f.StreamID]))
		}
		return true
	}
}

func h2Asks(f h2test.Frame, path string) bool {
	return f.Type == http2.FrameHeaders && f.Values(":path")[0] == path
}

// kubernetes/client-go#374
func TestH2SilentConnectionIsLeft(t *testing.T) {
	script := func(p *h2test.Peer, conn int) {
		answer := h2Counter(p)
		p.Serve(func(f h2test.Frame) bool { return answer(f) && (conn > 1 || !f.End) })
		_, _ = io.Copy(io.Discard, p.Conn)
	}
	h2Scripted(t, script, func(s *h2Site) {
		s.want("0", time.Second, "GET", "/", nil)
		for began := time.Now(); ; {
			if _, err := s.fetch(50*time.Millisecond, "GET", "/", nil); err == nil {
				break
			} else if time.Since(began) > 2*time.Second {
				s.Fatalf("still failing after two seconds: %v", err)
			}
		}
		for range 100 {
			time.Sleep(200 * time.Millisecond)
			s.want("0", 50*time.Millisecond, "GET", "/", nil)
		}
	})
	h2Scripted(t, script, func(s *h2Site) {
		s.want("0", time.Second, "GET", "/", nil)
		if _, err := s.fetch(time.Minute, "POST", "/", nil); err == nil || !strings.Contains(err.Error(), "http2: client connection lost") {
			s.Errorf("a patient request got %v", err)
		}
	})
}

// golang/go#33425
func TestH2ServerStopsReadingAnUpload(t *testing.T) {
	script := func(p *h2test.Peer, _ int) {
		answer := h2Counter(p)
		p.Serve(func(f h2test.Frame) bool {
			if f.Type == http2.FrameSettings && f.Ack {
				_ = p.WriteWindowUpdate(0, 1<<30)
			}
			return !h2Asks(f, "/upload") && answer(f)
		}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	}
	upload := make([]byte, 64<<20)
	for _, path := range []evenkeel.Upload{evenkeel.UploadAuto, evenkeel.UploadShared} {
		h2Scripted(t, script, func(s *h2Site) {
			s.want("0", time.Second, "GET", "/", nil)
			ctx, cancel := context.WithCancel(evenkeel.WithOptions(s.Context(), evenkeel.Options{Upload: path}))
			failed := make(chan error, 1)
			go func() {
				_, err := s.send(ctx, "PUT", "/upload", bytes.NewReader(upload))
				failed <- err
			}()
			synctest.Wait()
			s.want("1", 2*time.Second, "POST", "/", strings.NewReader("x"))
			s.want("0", 50*time.Millisecond, "GET", "/", nil)
			cancel()
			synctest.Wait()
			if len(failed) == 0 || !errors.Is(<-failed, context.Canceled) {
				s.Error("the upload did not return its cancel at once")
			}
		})
	}
}

// cloudflare/cloudflared#1273
func TestH2RefusedBodyIsReplayed(t *testing.T) {
	for name, refuse := range map[string]func(*h2test.Peer, uint32){
		"GOAWAY":         func(p *h2test.Peer, _ uint32) { _ = p.WriteGoAway(0, http2.ErrCodeNo, nil) },
		"REFUSED_STREAM": func(p *h2test.Peer, id uint32) { _ = p.WriteRSTStream(id, http2.ErrCodeRefusedStream) },
	} {
		for _, size := range []int{10, 64 << 10} {
			t.Run(fmt.Sprint(name, "/", size), func(t *testing.T) {
				script := func(p *h2test.Peer, conn int) {
					answer, read := h2Counter(p), 0
					p.Serve(func(f h2test.Frame) bool {
						if conn > 1 || f.StreamID != 1 {
							return answer(f)
						}
						if read += len(f.Data); read >= min(size, 1<<16-1) && len(f.Data) > 0 {
							_ = p.WriteWindowUpdate(0, uint32(read))
							refuse(p, 1)
						}
						return true
					})
				}
				h2Scripted(t, script, func(s *h2Site) {
					s.want(strconv.Itoa(size), time.Second, "POST", "/", io.MultiReader(bytes.NewReader(make([]byte, size))))
				})
			})
		}
	}
}

// h2Rationed allows so many requests on a conn, as nginx's keepalive_requests does.
func h2Rationed(limit uint32, greetAfter time.Duration, goAways *atomic.Int64) func(*h2test.Peer, int) {
	return func(p *h2test.Peer, _ int) {
		answer, lastID := h2Counter(p), 2*limit-1
		time.Sleep(greetAfter)
		p.Serve(func(f h2test.Frame) bool {
			if f.Type == http2.FrameHeaders && f.StreamID == lastID {
				goAways.Add(1)
				_ = p.WriteGoAway(lastID, http2.ErrCodeNo, nil)
			}
			return f.StreamID > lastID || answer(f)
		})
	}
}

// golang/go#52459
func TestH2ProtocolErrorResetIsNotRetried(t *testing.T) {
	var deliveries atomic.Int64
	script := func(p *h2test.Peer, _ int) {
		p.Serve(func(f h2test.Frame) bool {
			if f.End {
				deliveries.Add(1)
				_ = p.WriteRSTStream(f.StreamID, http2.ErrCodeProtocol)
			}
			return true
		})
	}
	h2Scripted(t, script, func(s *h2Site) {
		_, err := s.fetch(time.Hour, "POST", "/", strings.NewReader("pay"))
		if reset, _ := errors.AsType[http2.StreamError](err); reset.Code != http2.ErrCodeProtocol || deliveries.Load() != 1 {
			s.Errorf("delivered %d times, with error %v", deliveries.Load(), err)
		}
	})
}

// golang/go#27753
func TestH2ColdBurstSharesConnections(t *testing.T) {
	for _, test := range []struct{ streams, mostConns int }{{250, 2}, {10, 12}} {
		script := func(p *h2test.Peer, _ int) {
			var mu sync.Mutex // guards open, and writing
			open := 0
			time.Sleep(10 * time.Millisecond)
			_ = p.WriteSettings(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: uint32(test.streams)})
			for f, err := p.Next(); err == nil; f, err = p.Next() {
				mu.Lock()
				p.Acknowledge(f)
				if f.End && open == test.streams {
					_ = p.WriteRSTStream(f.StreamID, http2.ErrCodeRefusedStream)
				} else if id := f.StreamID; f.End {
					open++
					time.AfterFunc(300*time.Millisecond, func() {
						mu.Lock()
						defer mu.Unlock()
						open--
						p.Reply(id, "ok")
					})
				}
				mu.Unlock()
			}
		}
		h2Scripted(t, script, func(s *h2Site) {
			var callers sync.WaitGroup
			for range 100 {
				callers.Go(func() { s.want("ok", time.Second, "GET", "/", nil) })
			}
			callers.Wait()
			if conns := s.conns.Load(); conns > int64(test.mostConns) {
				s.Errorf("%d connections for a limit of %d streams", conns, test.streams)
			}
		})
	}
}

// golang/go#76296, for PINGs. Each reply is so much slower than the last that it is probed for.
func TestH2BacksOffFromPings(t *testing.T) {
	for name, test := range map[string]struct {
		repliesForgive bool
		rebukes        int64
	}{"gRPC's policy": {true, 0}, "three in all": {false, 1}} {
		t.Run(name, func(t *testing.T) {
			var rebukes atomic.Int64
			script := func(p *h2test.Peer, _ int) {
				var mu sync.Mutex // guards pings, and writing
				pings := 0
				_ = p.WriteSettings()
				var last uint32
				for f, err := p.Next(); err == nil; f, err = p.Next() {
					mu.Lock()
					p.Acknowledge(f)
					if f.Type == http2.FramePing {
						if pings++; pings == 3 {
							rebukes.Add(1)
							_ = p.WriteGoAway(last, http2.ErrCodeEnhanceYourCalm, []byte("too_many_pings"))
						}
					} else if id := f.StreamID; f.End {
						last = id
						time.AfterFunc(time.Duration(id)*time.Minute, func() {
							mu.Lock()
							defer mu.Unlock()
							if p.Reply(id, "ok"); test.repliesForgive {
								pings = 0
							}
						})
					}
					mu.Unlock()
				}
			}
			h2Scripted(t, script, func(s *h2Site) {
				for range 10 {
					s.want("ok", time.Hour, "POST", "/", nil)
					time.Sleep(10 * time.Second)
				}
				if got := rebukes.Load(); got != test.rebukes {
					s.Errorf("%d rebukes, want %d", got, test.rebukes)
				}
			})
		})
	}
}

// golang/go#76296, for resets.
func TestH2BacksOffFromResets(t *testing.T) {
	var rebukes atomic.Int64
	script := func(p *h2test.Peer, _ int) {
		answer, resets, last := h2Counter(p), 0, uint32(0)
		p.Serve(func(f h2test.Frame) bool {
			if f.Type == http2.FrameRSTStream {
				if resets++; resets == 200 {
					rebukes.Add(1)
					_ = p.WriteGoAway(last, http2.ErrCodeEnhanceYourCalm, nil)
					p.Conn.Close()
					return false
				}
			}
			last = max(last, f.StreamID)
			return h2Asks(f, "/hang") || answer(f)
		})
	}
	h2Scripted(t, script, func(s *h2Site) {
		for range 1000 {
			if _, err := s.fetch(5*time.Millisecond, "GET", "/hang", nil); !errors.Is(err, context.DeadlineExceeded) {
				s.Fatalf("an abandoned request got %v", err)
			}
			s.want("1", time.Second, "POST", "/", strings.NewReader("x"))
		}
		if got := rebukes.Load(); got != 1 {
			s.Errorf("%d rebukes in 1,000 resets, want the first alone", got)
		}
	})
}

// golang/go#62722
func TestH2SmallRequestBesideAnIgnoredBody(t *testing.T) {
	const window = 1 << 20 // for a stream and for the connection, as in Go's server
	script := func(p *h2test.Peer, _ int) {
		answer, ignored := h2Counter(p), uint32(0)
		_ = p.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: window})
		_ = p.WriteWindowUpdate(0, window-(1<<16-1))
		p.Serve(func(f h2test.Frame) bool {
			switch {
			case h2Asks(f, "/ignore"):
				ignored = f.StreamID
			case h2Asks(f, "/download"):
				p.Head(f.StreamID, false, 200)
				p.Data(f.StreamID, false, make([]byte, 4<<20))
			case f.StreamID != ignored:
				answer(f)
			}
			return true
		})
	}
	small := func(s *h2Site) {
		s.Helper()
		time.Sleep(100 * time.Millisecond)
		s.want("65536", 100*time.Millisecond, "POST", "/", bytes.NewReader(make([]byte, 64<<10)))
	}
	h2Scripted(t, script, func(s *h2Site) {
		go func() { _, _ = s.fetch(time.Hour, "POST", "/ignore", bytes.NewReader(make([]byte, 8<<20))) }()
		small(s)
	})
	h2Scripted(t, script, func(s *h2Site) {
		res, err := s.send(s.Context(), "GET", "/download", nil)
		if err != nil {
			s.Fatal(err)
		}
		defer res.Body.Close()
		small(s)
	})
}
