package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/internal/memnet"
)

const acceptedReply = "HTTP/1.1 202 Accepted\r\nContent-Length: 2\r\n\r\nok"

// readsLate is an upstream that replies to a head, and reads the body after a
// pause. It gives the error with which that ended.
func readsLate(r *rig, reply string, pause time.Duration) (ended chan error) {
	ended = make(chan error, 1)
	for _, transport := range r.plan.Load().upstreams["up"].Client.Transports {
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			near, far := memnet.Pipe()
			go func() {
				defer far.Close()
				req, err := http.ReadRequest(bufio.NewReader(far))
				if err != nil {
					return
				}
				_, _ = io.WriteString(far, reply)
				time.Sleep(pause)
				_, err = io.Copy(io.Discard, req.Body)
				ended <- err
			}()
			return near, nil
		}
	}
	return ended
}

func TestLastChunkOfAnAcceptedUploadWaitsForASlowUpstream(t *testing.T) {
	chunk := func(size int) string { return fmt.Sprintf("%x\n%s\n", size, strings.Repeat("x", size)) }
	for _, upstream := range []string{"", "body_idle_timeout: 1m"} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, simple("http://up.test", "", upstream), nil)
			ended := readsLate(r, acceptedReply, 10*time.Second)
			w := r.dial("PUT / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n")
			w.reply().want(t, 202, "")
			w.send(chunk(memnet.Capacity - 1000))
			synctest.Wait()
			w.send(chunk(2000) + "0\n\n") // The upstream has no room for this.
			if err := <-ended; err != nil {
				t.Errorf("%q: the upstream got %v", upstream, err)
			}
		})
	}
}

func TestUploadThatIsAcceptedAfterA100ArrivesWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "", ""), nil)
		ended := readsLate(r, "HTTP/1.1 100 Continue\r\n\r\n"+acceptedReply, 0)
		w := r.dial("PUT / HTTP/1.1\nHost: a\nExpect: 100-continue\nContent-Length: 4\n\n")
		w.reply().want(t, 100, "")
		time.Sleep(time.Second)
		w.send("body")
		w.reply().want(t, 202, "")
		if err := <-ended; err != nil {
			t.Errorf("the upstream got %v", err)
		}
	})
}

func TestHTTP2CallerThatAwaitsItsReplyGetsItAndMayGoOn(t *testing.T) {
	for _, reply := range []string{acceptedReply, "HTTP/1.1 204 No Content\r\n\r\n"} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, simple("http://up.test", "", ""), nil)
			ended := readsLate(r, reply, 0)
			body, feed := io.Pipe()
			req, began := r.request("PUT", "/", body), time.Now()
			req.ContentLength = 4
			res := must(r.h2.Do(req))
			if took := time.Since(began); took > 2*time.Second {
				t.Errorf("%d came after %v", res.StatusCode, took)
			}
			fmt.Fprint(feed, "body")
			feed.Close()
			r.read(res, nil)
			if err := <-ended; err != nil {
				t.Errorf("the upstream got %v", err)
			}
		})
	}
}

// Many callers stop sending once they have a whole reply.
func TestHTTP2CallerThatIsSendingGetsItsReplyAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "", ""), nil)
		ended := readsLate(r, acceptedReply, 10*time.Second)
		must(r.h2.Do(r.request("PUT", "/", strings.NewReader(strings.Repeat("x", 8<<20))))).Body.Close()
		if err := <-ended; err != nil {
			t.Errorf("the upstream got %v", err)
		}
	})
}

func TestHTTP2CallerThatNeitherSendsNorReadsFreesItsUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "", ""), nil)
		ended := readsLate(r, acceptedReply, 0)
		r.h2.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1}
		body, feed := io.Pipe()
		defer feed.Close()
		req := r.request("PUT", "/", body)
		req.ContentLength = 4
		defer must(r.h2.Do(req)).Body.Close()
		select {
		case <-ended:
		case <-time.After(2 * time.Minute):
			t.Error("the upstream is still held")
		}
	})
}

func TestReplyThatEndsWithItsConnectionDoesNotWaitForTheUpload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, simple("http://up.test", "", ""), nil)
		ended, began := readsLate(r, "HTTP/1.1 202 Accepted\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", 0), time.Now()
		w := r.dial("PUT / HTTP/1.0\nHost: a\nContent-Length: 4\n\n")
		if res := w.reply(); res.body != "ok" || time.Since(began) > time.Second {
			t.Errorf("got %q after %v", res.body, time.Since(began))
		}
		w.send("body")
		if err := <-ended; err != nil {
			t.Errorf("the upstream got %v", err)
		}
	})
}
