package interop

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

var long = flag.Bool("long", false, "let the tests against Traffic Server, Tomcat and Node take minutes")

// A slowCaller makes requests that the server takes a given time over.
type slowCaller struct {
	*testing.T
	name      string
	transport http.RoundTripper
	url       string
}

// call fails the test unless the server answers. Nothing can replay a POST of its.
func (c slowCaller) call(method string, takes time.Duration) {
	ctx, cancel := context.WithTimeout(c.Context(), takes+2*time.Minute)
	defer cancel()
	var body io.Reader
	want := ""
	if method == http.MethodPost {
		body, want = strings.NewReader("work"), "done"
	}
	req, err := http.NewRequestWithContext(ctx, method, fmt.Sprint(c.url, "?ms=", takes.Milliseconds()), body)
	if err != nil {
		c.Error(err)
		return
	}
	req.GetBody = nil
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		c.Errorf("%s: a %s of %v: %v", c.name, method, takes, err)
		return
	}
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK || resp.ProtoMajor != 2 || string(got) != want {
		c.Errorf("%s: a %s of %v got %s %s, %.200q and %v", c.name, method, takes, resp.Proto, resp.Status, got, err)
	}
}

func startTrafficServer(t *testing.T, site peer.Site) *peer.Server {
	backend := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		ms, _ := strconv.Atoi(r.URL.Query().Get("ms"))
		time.Sleep(time.Duration(ms) * time.Millisecond)
		_, _ = io.WriteString(w, "done")
	})}
	l := site.Listen(t)
	go func() { _ = backend.Serve(l) }()
	t.Cleanup(func() { backend.Close() })
	return peer.TrafficServer(t, site, l.Addr().String())
}

func startTomcat(t *testing.T, site peer.Site) *peer.Server {
	return peer.Tomcat(t, site, `<% request.getInputStream().readAllBytes(); Thread.sleep(Long.parseLong(request.getParameter("ms"))); %>done`)
}

// Node's handler blocks its only thread.
func startNode(t *testing.T, site peer.Site) *peer.Server {
	return peer.Node(t, site, `(req, res) => req.resume().on('end', () => {
		Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(req.url.split('=')[1]))
		res.end('done')
	})`)
}

// oneAtATime keeps a conn silent for long enough to invite a probe for each POST.
func oneAtATime(requests int) func(slowCaller) {
	return func(c slowCaller) {
		for range requests {
			c.call(http.MethodPost, 450*time.Millisecond)
		}
	}
}

// overlapping invites the PINGs that measure loss.
func overlapping(c slowCaller) {
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 200 {
				c.call(http.MethodPost, 100*time.Millisecond)
			}
		})
	}
	callers.Wait()
}

// blocked has other requests come while the server is busy with one.
func blocked(length time.Duration) func(slowCaller) {
	return func(c slowCaller) {
		var callers sync.WaitGroup
		callers.Go(func() { c.call(http.MethodPost, length) })
		for range 4 {
			time.Sleep(length / 8)
			callers.Go(func() { c.call(http.MethodPost, 0) })
		}
		callers.Wait()
	}
}

func TestNoRequestIsLostToWhatWeAdd(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup // The cases only wait, so all may run at once.
	defer all.Wait()
	for name, c := range map[string]struct {
		start func(*testing.T, peer.Site) *peer.Server
		work  func(slowCaller)
		// shared is whether both transports can use one server.
		shared, hideSocket, long bool
	}{
		"Traffic Server, slow POSTs":      {start: startTrafficServer, work: oneAtATime(70), shared: true},
		"Traffic Server, hidden socket":   {start: startTrafficServer, work: overlapping, shared: true, hideSocket: true},
		"Traffic Server, for two minutes": {start: startTrafficServer, work: oneAtATime(260), shared: true, long: true},
		"Tomcat, a slow reply":            {start: startTomcat, work: func(c slowCaller) { c.call(http.MethodPost, 4*time.Minute) }, shared: true, long: true},
		"Tomcat, HEADs":                   {start: startTomcat, work: heads, shared: true},
		"Node, blocked":                   {start: startNode, work: blocked(20 * time.Second)},
		"Node, blocked for long":          {start: startNode, work: blocked(80 * time.Second), long: true},
	} {
		all.Go(func() {
			t.Run(name, func(t *testing.T) {
				if c.long && !*long {
					t.Skip("it takes minutes, and so needs -long")
				}
				site := peer.Across(t, link.Config{Delay: time.Millisecond})
				if c.hideSocket {
					site.Dial = hidingSocket(site.Dial)
				}
				ours := c.start(t, site)
				theirs := ours
				if !c.shared {
					theirs = c.start(t, site)
				}
				control := &http.Transport{TLSClientConfig: theirs.Cert.Trust(), DialContext: site.Dial, ForceAttemptHTTP2: true}
				defer control.CloseIdleConnections()
				var both sync.WaitGroup
				for _, caller := range []slowCaller{
					{t, "net/http", control, "https://" + theirs.Addr + "/index.jsp"},
					{t, "Evenkeel", newTransport(t, site, ours.Cert), "https://" + ours.Addr + "/index.jsp"},
				} {
					both.Go(func() {
						caller.call(http.MethodPost, 0)
						c.work(caller)
					})
				}
				both.Wait()
			})
		})
	}
}

// heads makes HEADs beside a POST, which is lost if they cost the conn.
func heads(c slowCaller) {
	var post sync.WaitGroup
	post.Go(func() { c.call(http.MethodPost, 5*time.Second) })
	for range 300 {
		c.call(http.MethodHead, 0)
	}
	post.Wait()
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// hidingSocket keeps the kernel's counts from the transport, as other systems do.
func hidingSocket(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return struct{ net.Conn }{conn}, nil
	}
}
