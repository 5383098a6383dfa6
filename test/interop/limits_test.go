package interop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"testing"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

// startEcho starts a backend that repeats each body, and fails the test if one
// comes twice.
func startEcho(t *testing.T, site peer.Site) (addr string) {
	var seen sync.Map
	s := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.URL.Path == "/abandoned" {
			return
		}
		if _, twice := seen.LoadOrStore(string(body), true); twice {
			t.Errorf("request %s was processed twice", strings.TrimSpace(string(body)))
		}
		_, _ = w.Write(body)
	})}
	l := site.Listen(t)
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { s.Close() })
	return l.Addr().String()
}

func nginx(limits string) func(*testing.T, peer.Site) *peer.Server {
	return func(t *testing.T, site peer.Site) *peer.Server {
		return peer.Nginx(t, site, `
			upstream echo { server `+startEcho(t, site)+`; keepalive 64; }
			server {
				listen {addr} ssl http2; `+limits+`
				location / { proxy_pass http://echo; proxy_http_version 1.1; proxy_set_header Connection ""; }
			}`)
	}
}

func haproxy(limits string) func(*testing.T, peer.Site) *peer.Server {
	return func(t *testing.T, site peer.Site) *peer.Server {
		return peer.HAProxy(t, site, limits, "bind {addr} ssl crt {bundle} alpn h2,http/1.1\n"+
			"option http-buffer-request\nserver echo "+startEcho(t, site))
	}
}

func nghttpd(limits ...string) func(*testing.T, peer.Site) *peer.Server {
	return func(t *testing.T, site peer.Site) *peer.Server {
		return peer.Nghttpd(t, site, t.TempDir(), append(limits, "--echo-upload")...)
	}
}

// Every request is a POST without GetBody, which net/http cannot replay. Limits
// on PINGs and resets are the servers' own; those on counts are set low.
func TestNoRequestIsLostToAServersLimits(t *testing.T) {
	for name, c := range map[string]struct {
		start func(*testing.T, peer.Site) *peer.Server
		// resets abandons every other request.
		resets bool
		// goAway is whether the server is sure to end connections.
		goAway bool
	}{
		"nginx, 20 requests a conn": {start: nginx("keepalive_requests 20;"), goAway: true},
		"nginx, 4 streams":          {start: nginx("http2_max_concurrent_streams 4;")},
		"nginx, resets":             {start: nginx(""), resets: true},
		"haproxy, 4 streams":        {start: haproxy("tune.h2.max-concurrent-streams 4")},
		"haproxy, resets":           {start: haproxy(""), resets: true},
		"nghttpd, 4 streams":        {start: nghttpd("--max-concurrent-streams=4")},
		"nghttpd, resets":           {start: nghttpd(), resets: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onBothPaths(t, func(t *testing.T, site peer.Site, lossy bool) {
				server := c.start(t, site)
				transport, url := newTransport(t, site, server.Cert), "https://"+server.Addr
				least := int64(1000)
				if c.resets {
					least = 3000 // nghttp2 allows a burst of 1,000 resets.
				}
				load(t, transport, least, func(s evenkeel.OriginStats) bool {
					return (!lossy || s.Nudges >= 50) && (!c.goAway || s.Closes["goaway"] > 0)
				}, func(ctx context.Context, id int64) error {
					if c.resets && id%2 == 0 {
						return abandon(ctx, transport, url+"/abandoned")
					}
					return echo(ctx, transport, url, id)
				})
			})
		})
	}
}

func echo(ctx context.Context, transport http.RoundTripper, url string, id int64) error {
	sent := fmt.Sprintf("%1000d", id)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(sent))
	if err != nil {
		return err
	}
	req.GetBody = nil
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	if err == nil && (resp.StatusCode != http.StatusOK || resp.ProtoMajor != 2 || string(got) != sent) {
		err = fmt.Errorf("got %s %s with %d bytes", resp.Proto, resp.Status, len(got))
	}
	return err
}

// abandon opens a stream whose body never comes, and cancels it.
func abandon(ctx context.Context, transport http.RoundTripper, url string) error {
	ctx, cancel := context.WithCancel(evenkeel.WithOptions(ctx, evenkeel.Options{Upload: evenkeel.UploadShared}))
	defer cancel()
	body, never := io.Pipe()
	defer never.Close()
	req, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: cancel}), http.MethodPost, url, body)
	if err != nil {
		return err
	}
	req.ContentLength = 1
	resp, err := transport.RoundTrip(req)
	if err == nil {
		resp.Body.Close()
		return fmt.Errorf("an unfinished request got %s", resp.Status)
	}
	if errors.Is(ctx.Err(), context.Canceled) { // After a cancel, any error will do.
		return nil
	}
	return err
}
