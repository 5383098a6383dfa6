package http3

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link/linktest"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
	"evenkeel.example/evenkeel/h3"
	engine "evenkeel.example/evenkeel/internal/h3"
)

const originVariable = "EVENKEEL_TEST_ORIGIN"

// A dialer of one's own turns HTTP/3 off, so the transport under test runs in a
// copy of this program at the near end of the link. It forwards what comes on
// the listener that it inherits, until its input ends.
func TestMain(m *testing.M) {
	origin := os.Getenv(originVariable)
	if origin == "" {
		os.Exit(m.Run())
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		log.Fatal(err)
	}
	rt := &evenkeel.Transport{HTTP3: h3.New(), Proxy: http.ProxyURL(nil)}
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: origin})
	forward.Transport, forward.ErrorLog = rt, log.New(io.Discard, "", 0)
	http.Handle("/", forward)
	http.HandleFunc("/stats", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(rt.Stats()) })
	go func() { log.Fatal(http.Serve(listener, nil)) }()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// A path is that transport, the link, and an origin that offers HTTP/3.
type path struct {
	*testing.T
	network *link.Link
	quic    *quic.Transport
	caller  *http.Transport
}

// answer takes the size of its reply, and a delay for HTTP/3, from the query.
func answer(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	if delay, _ := time.ParseDuration(r.FormValue("lag")); r.ProtoMajor == 3 {
		time.Sleep(delay)
	}
	size, _ := strconv.Atoi(r.FormValue("size"))
	w.Header().Set("Alt-Svc", `h3=":443"`)
	w.Header().Set("Came-By", r.Proto)
	w.Header().Set("Content-Length", fmt.Sprint(size))
	_, _ = w.Write(make([]byte, size))
}

func newPath(t *testing.T, delay time.Duration) *path {
	p := &path{T: t, network: linktest.New(t, link.Config{Delay: delay})}
	cert := peer.NewCert(t, p.network.B.Addr)
	config := &tls.Config{Certificates: []tls.Certificate{cert.Pair}}

	tcp, err := p.network.B.Listen(443)
	must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(answer), TLSConfig: config.Clone(), ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.ServeTLS(tcp, "", "") }()
	udp, err := p.network.B.ListenUDP(443)
	must(t, err)
	p.quic = &quic.Transport{Conn: engine.Quiet(udp)}
	listener, err := p.quic.Listen(http3.ConfigureTLSConfig(config), nil)
	must(t, err)
	go func() { _ = (&http3.Server{Handler: server.Handler}).ServeListener(listener) }()

	door, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(t.TempDir(), "s")})
	must(t, err)
	inherited, err := door.File()
	must(t, err)
	defer inherited.Close()
	near := exec.Command(os.Args[0])
	near.Env = append(os.Environ(), originVariable+"="+tcp.Addr().String(), "SSL_CERT_FILE="+cert.CertFile)
	near.ExtraFiles, near.Stderr = []*os.File{inherited}, os.Stderr
	input, err := near.StdinPipe()
	must(t, err)
	must(t, p.network.A.Do(near.Start))
	p.caller = &http.Transport{MaxIdleConnsPerHost: 100, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", door.Addr().String())
	}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%+v", p.stats())
		}
		input.Close()
		_ = near.Wait()
		door.Close()
		server.Close()
		p.quic.Close()
		udp.Close()
	})
	return p
}

// post gives the protocol by which the origin was reached, or none.
func (p *path) post(ctx context.Context, query string) string {
	r, err := send(ctx, p.caller, http.MethodPost, "http://origin.test/?"+query, []byte("text"))
	if err != nil {
		return ""
	}
	return r.Header.Get("Came-By")
}

func (p *path) stats() (s evenkeel.Stats) {
	r, err := send(context.Background(), p.caller, http.MethodGet, "http://origin.test/stats", nil)
	must(p.T, err)
	must(p.T, json.Unmarshal(r.content, &s))
	return s
}

// until sends waves of requests, which must all succeed, until the transport's
// decision on HTTP/3 has the phrase.
func (p *path) until(phrase, query string) {
	p.Helper()
	eventually(p.T, phrase, func() bool {
		var wave sync.WaitGroup
		for range 8 {
			wave.Go(func() {
				if p.post(p.Context(), query) == "" {
					p.Error("a request failed")
				}
			})
		}
		wave.Wait()
		for _, d := range p.stats().Origins[0].Decisions {
			if d.Topic == "http3" && strings.Contains(d.Choice+": "+d.Reason, phrase) {
				return true
			}
		}
		return false
	})
}

func (p *path) wantOn(protocol string) {
	p.Helper()
	eventually(p.T, "on "+protocol, func() bool { return p.post(p.Context(), "") == protocol })
}

const inUse = "on: HTTP/3 works"

func TestShortPathTakesQUICOnlyUnderLoss(t *testing.T) {
	p := newPath(t, 0)
	p.until("clean and short", "")
	if dials := p.stats().Origins[0].Dials; dials != 1 {
		t.Errorf("%d dials", dials)
	}
	p.network.SetLoss(0.03)
	p.until(inUse, "size=3000")
	p.wantOn("HTTP/3.0")
}

func TestLargeRepliesOnACleanPathGoBackToTCP(t *testing.T) {
	p := newPath(t, 5*time.Millisecond)
	p.until(inUse, "")
	p.post(t.Context(), "size=1100000")
	p.until("replies are large", "")
	p.wantOn("HTTP/2.0")
}

func TestSlowerPathIsLeft(t *testing.T) {
	p := newPath(t, 5*time.Millisecond)
	p.until("sooner on TCP", "lag=100ms")
	p.until(inUse, "") // QUIC is tried again later.
}

func TestNewRequestsLeaveABlockedPathWithinTwoSeconds(t *testing.T) {
	p := newPath(t, 10*time.Millisecond)
	p.until(inUse, "")
	p.quic.Close() // Closing the socket tells no client.
	var (
		blocked  = time.Now()
		requests sync.WaitGroup
		mu       sync.Mutex // It guards last.
		last     time.Duration
	)
	for ; time.Since(blocked) < 3*time.Second; time.Sleep(10 * time.Millisecond) {
		requests.Go(func() {
			began := time.Since(blocked)
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			if p.post(ctx, "") == "" {
				mu.Lock()
				defer mu.Unlock()
				last = max(last, began)
			}
		})
	}
	requests.Wait()
	t.Logf("the last request to be lost began %v after the block", last)
	if last == 0 || last > 2*time.Second {
		t.Fail()
	}
}
