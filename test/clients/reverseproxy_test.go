package clients

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"strings"
	"testing"
)

// front starts a ReverseProxy to target. What it gives its ErrorHandler comes
// out of the channel.
func front(t *testing.T, w world, target string) (*httptest.Server, <-chan error) {
	failures := make(chan error, 1)
	s := httptest.NewServer(&httputil.ReverseProxy{
		Transport: w.transport(t),
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(must(url.Parse(target))) },
		ErrorLog:  log.New(io.Discard, "", 0),
		ErrorHandler: func(rw http.ResponseWriter, _ *http.Request, err error) {
			failures <- err
			rw.WriteHeader(http.StatusBadGateway)
		},
	})
	t.Cleanup(s.Close)
	return s, failures
}

func TestReverseProxyPassesHintsBodyAndTrailers(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		backend := w.serve(t, func(rw http.ResponseWriter, r *http.Request) {
			body := must(io.ReadAll(r.Body))
			rw.Header().Set("Link", "</style.css>")
			rw.WriteHeader(http.StatusEarlyHints)
			rw.Header().Set("Trailer", "Declared")
			_, _ = rw.Write(body)
			flush(rw) // Otherwise a length is declared, and HTTP/1.1 has no room for trailers.
			rw.Header().Set("Declared", "one")
			rw.Header().Set(http.TrailerPrefix+"Undeclared", "two")
		})
		proxy, _ := front(t, w, backend.URL)
		hints := make(chan string, 1)
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(code int, h textproto.MIMEHeader) error {
				hints <- fmt.Sprint(code, " ", h.Get("Link"))
				return nil
			},
		})
		for _, sent := range []string{"small", strings.Repeat("large", 10_000)} {
			resp, err := proxy.Client().Do(must(http.NewRequestWithContext(ctx, http.MethodPost, proxy.URL, strings.NewReader(sent))))
			check(t, err)
			if got := read(t, resp.Body); got != sent || resp.Trailer.Get("Declared") != "one" || resp.Trailer.Get("Undeclared") != "two" {
				t.Errorf("got %d bytes of %d, and trailers %v", len(got), len(sent), resp.Trailer)
			}
			if len(hints) != 1 || <-hints != "103 </style.css>" {
				t.Error("the early hint did not arrive")
			}
		}
	})
}

func TestReverseProxyStreamsUntilTheBackendDies(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		events := make(chan string)
		backend := w.serve(t, func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Type", "text/event-stream")
			flush(rw)
			for event := range events {
				fmt.Fprint(rw, event)
				flush(rw)
			}
			abort()
		})
		proxy, _ := front(t, w, backend.URL)
		resp, err := proxy.Client().Get(proxy.URL)
		check(t, err)
		defer resp.Body.Close()
		lines := bufio.NewReader(resp.Body)
		for _, event := range []string{"data: one\n", "data: two\n"} {
			events <- event
			if got, err := lines.ReadString('\n'); got != event {
				t.Errorf("got %q, %v; want %q", got, err, event)
			}
		}
		close(events)
		if _, err := lines.ReadByte(); err != io.ErrUnexpectedEOF {
			t.Errorf("the stream ended with %v", err)
		}
	})
}

func TestReverseProxyCarriesAHalfClosedUpgrade(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		backend := w.serve(t, func(rw http.ResponseWriter, _ *http.Request) {
			conn, buffered, err := http.NewResponseController(rw).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nwith the head, ")
			heard, _ := io.ReadAll(buffered)
			fmt.Fprintf(conn, "then %s", heard)
		})
		proxy, _ := front(t, w, backend.URL)
		conn := must(net.Dial("tcp", proxy.Listener.Addr().String())).(*net.TCPConn)
		defer conn.Close()
		fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: front\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		in := bufio.NewReader(conn)
		resp, err := http.ReadResponse(in, nil)
		check(t, err)
		if resp.StatusCode != http.StatusSwitchingProtocols {
			t.Fatal(resp.Status)
		}
		fmt.Fprint(conn, "last words")
		check(t, conn.CloseWrite())
		if got := read(t, io.NopCloser(in)); got != "with the head, then last words" {
			t.Errorf("got %q", got)
		}
	})
}

func TestReverseProxySeesABareCancel(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		ctx, cancel := context.WithCancel(t.Context())
		told := make(chan struct{})
		backend := w.serve(t, func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			<-r.Context().Done()
			close(told)
		})
		proxy, failures := front(t, w, backend.URL)
		if _, err := proxy.Client().Do(must(http.NewRequestWithContext(ctx, http.MethodGet, proxy.URL, nil))); err == nil {
			t.Error("a cancelled request succeeded")
		}
		if err := <-failures; err != context.Canceled {
			t.Errorf("the ErrorHandler got %#v", err)
		}
		<-told
	})
}

func TestReverseProxySeesADialError(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		proxy, failures := front(t, w, "https://"+refusing(t))
		resp, err := proxy.Client().Post(proxy.URL, "text/plain", strings.NewReader("body"))
		check(t, err)
		read(t, resp.Body)
		err = <-failures
		if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "dial" || resp.StatusCode != http.StatusBadGateway {
			t.Errorf("%s after %#v", resp.Status, err)
		}
	}, 1)
}
