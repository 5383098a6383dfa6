package clients

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-retryablehttp"
)

func retrying(base *http.Client) *retryablehttp.Client {
	return &retryablehttp.Client{HTTPClient: base, RetryMax: 2, CheckRetry: retryablehttp.DefaultRetryPolicy, Backoff: retryablehttp.DefaultBackoff}
}

func TestRetryableHTTPSendsAgain(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		var requests atomic.Int64
		s := w.serve(t, func(rw http.ResponseWriter, r *http.Request) {
			switch body := must(io.ReadAll(r.Body)); requests.Add(1) {
			case 1:
				http.Error(rw, "later", http.StatusServiceUnavailable)
			case 2:
				abort()
			default:
				_, _ = rw.Write(body)
			}
		})
		attempts, client := 0, retrying(w.client(t))
		client.RequestLogHook = func(retryablehttp.Logger, *http.Request, int) { attempts++ }
		resp, err := client.Post(s.URL, "text/plain", []byte("the body"))
		check(t, err)
		// Were the transport to send a POST again itself, the counts would differ.
		if got := read(t, resp.Body); got != "the body" || attempts != 3 || requests.Load() != 3 {
			t.Errorf("got %q after %d attempts and %d requests", got, attempts, requests.Load())
		}
	})
}

// It tells by an error's type or text whether another attempt could help.
func TestRetryableHTTPKnowsWhenToGiveUp(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		s := w.serve(t, func(http.ResponseWriter, *http.Request) {})
		for _, c := range []struct {
			name, url string
			client    *http.Client
			header    http.Header
			attempts  int
		}{
			{"closed port", "https://" + refusing(t), w.client(t), http.Header{}, 3},
			{"unknown scheme", "ftp://" + s.Listener.Addr().String(), w.client(t), http.Header{}, 1},
			{"bad header name", s.URL, w.client(t), http.Header{"A B": {"c"}}, 1},
			{"bad header value", s.URL, w.client(t), http.Header{"A": {"b\nc"}}, 1},
			{"unknown certificate", s.URL, w.client(t, trustNobody), http.Header{}, 1},
		} {
			req := must(retryablehttp.NewRequest(http.MethodGet, c.url, nil))
			req.Header = c.header
			_, err := retrying(c.client).Do(req)
			if want := fmt.Sprintf("giving up after %d attempt", c.attempts); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", c.name, err, want)
			}
		}
	})
}

// Whenever it gives up it calls CloseIdleConnections, on a transport that others
// may be using.
func TestRetryableHTTPGivingUpSparesOtherRequests(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		finish := make(chan struct{})
		s := w.serve(t, func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/broken" {
				rw.WriteHeader(http.StatusBadGateway)
				return
			}
			flush(rw)
			<-finish
			fmt.Fprint(rw, "whole")
		})
		client := retrying(w.client(t))
		under, err := client.Get(s.URL)
		check(t, err)
		if _, err := client.Get(s.URL + "/broken"); err == nil {
			t.Error("it did not give up")
		}
		close(finish)
		later, err := client.Get(s.URL)
		check(t, err)
		if read(t, under.Body) != "whole" || read(t, later.Body) != "whole" {
			t.Error("a reply was cut short")
		}
	})
}
