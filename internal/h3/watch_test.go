package h3

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quic-go/quic-go"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/testcert"
)

func (r *rig) wantStalledAfter(d time.Duration, want bool) {
	r.Helper()
	time.Sleep(d)
	if got := r.conn.Status().Stalled; got != want {
		r.Errorf("stalled: %t", got)
	}
}

func TestSilence(t *testing.T) {
	run(t, "a slow handler is alive", func(r *rig) {
		r.config.MaxIdleTimeout = 5 * time.Second
		r.serve(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(5 * time.Minute)
			w.(http.Flusher).Flush()
			time.Sleep(5 * time.Minute)
		})
		r.wantBody(r.do(r.get()), "")
		time.Sleep(5 * time.Minute)
		if r.wantClosed(); r.keeper.changed != 0 {
			r.Errorf("%d changes", r.keeper.changed)
		}
	})
	run(t, "a cut path stalls, and then dies", func(r *rig) {
		r.serve(hang)
		r.wire.cut.Store(true)
		began, get, post := time.Now(), r.begin(r.get()), r.begin(r.post(nil))
		r.wantStalledAfter(1200*time.Millisecond, true)
		if r.wantFailure(<-get, exchange.Unanswered, "connection lost"); time.Since(began) > giveUpAfter+time.Second {
			r.Errorf("the GET left after %v", time.Since(began))
		}
		r.wantFailure(<-post, exchange.Unanswered, "connection lost")
		if took := time.Since(began); took < defaultDeadAfter || took > defaultDeadAfter+time.Second {
			r.Errorf("the POST left after %v", took)
		}
		r.wantClosed(exchange.Dead)
	})
	run(t, "short deadlines do not hide it", func(r *rig) {
		r.serve(hang)
		r.wire.cut.Store(true)
		ctx, cancel := context.WithTimeout(r.Context(), rtt)
		defer cancel()
		r.do(request(ctx, http.MethodGet, nil))
		r.wantStalledAfter(1200*time.Millisecond, true)
	})
	run(t, "it recovers", func(r *rig) {
		r.serve(echo)
		r.wire.cut.Store(true)
		done := r.begin(r.post(opaque("text")))
		r.wantStalledAfter(1500*time.Millisecond, true)
		r.wire.cut.Store(false)
		r.wantBody(<-done, "text")
		r.wantStalledAfter(time.Second, false)
	})
	run(t, "an idle conn is found dead", func(r *rig) {
		r.serve(hang)
		r.wire.cut.Store(true)
		time.Sleep(quietProbe + defaultDeadAfter + time.Second)
		if r.wantClosed(exchange.Dead); r.conn.Alive() {
			r.Error("alive")
		}
	})
	run(t, "ping", func(r *rig) {
		r.serve(hang)
		r.conn.Ping()
		pinging := r.conn.Status().Pinging
		time.Sleep(time.Second)
		if synctest.Wait(); !pinging || r.conn.Status().Pinging || r.keeper.pinged != 1 || r.conn.Path().RTT < rtt {
			r.Errorf("%+v, %+v, %d answers", r.conn.Status(), r.conn.Path(), r.keeper.pinged)
		}
	})
}

func TestDialProvesThePath(t *testing.T) {
	opening := []byte{streamControl, frameSettings, 0}
	for name, c := range map[string]struct {
		prepare func(*rig)
		is      func(error) bool
	}{
		"blocked": {func(r *rig) { r.wire.cut.Store(true) }, isTimeout},
		"blocked after the handshake": {func(r *rig) {
			r.serverTLS.VerifyConnection = func(tls.ConnectionState) error { r.wire.cut.Store(true); return nil }
		}, isTimeout},
		"another name": {func(r *rig) {
			other, _ := testcert.New("other.test")
			r.serverTLS.Certificates = []tls.Certificate{other}
		}, func(err error) bool { return errors.As(err, new(*tls.CertificateVerificationError)) }},
		"no client certificate": {func(r *rig) { r.serverTLS.ClientAuth = tls.RequireAnyClientCert }, func(err error) bool { return !isTimeout(err) }},
	} {
		run(t, name, func(r *rig) {
			c.prepare(r)
			r.listen()
			go r.greet(opening...)
			if _, err := r.dial(); err == nil || !c.is(err) || errors.As(err, new(*quic.TransportError)) {
				r.Errorf("got %#v", err)
			}
		})
	}
	for name, opening := range map[string]string{
		"no SETTINGS":       "\x00",
		"already leaving":   "\x00" + frame(frameSettings, "") + frame(frameGoAway, "\x00"),
		"GOAWAY first":      "\x00" + frame(frameGoAway, "\x00"),
		"HTTP/2's setting":  "\x00" + frame(frameSettings, "\x02\x00"),
		"repeated setting":  "\x00" + frame(frameSettings, "\x06\x01\x06\x01"),
		"truncated setting": "\x00" + frame(frameSettings, "\x06"),
	} {
		run(t, name, func(r *rig) {
			r.listen()
			go r.greet([]byte(opening)...)
			if _, err := r.dial(); err == nil {
				r.Error("the dial succeeded")
			}
		})
	}
}

func isTimeout(err error) bool {
	timeout, ok := err.(net.Error)
	return ok && timeout.Timeout()
}

// smallSocket is one on a system that allows no larger buffers.
type smallSocket struct{ *quietSocket }

func (smallSocket) SetReadBuffer(int) error { return nil }

func TestSmallBuffersAreNotLogged(t *testing.T) {
	var logged bytes.Buffer
	defer func(was io.Writer) { log.SetOutput(was) }(log.Writer())
	log.SetOutput(&logged)
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	transport := &quic.Transport{Conn: smallSocket{&quietSocket{UDPConn: socket}}}
	defer transport.Close()
	if _, err := transport.WriteTo([]byte{0}, socket.LocalAddr()); err != nil || logged.Len() > 0 {
		t.Errorf("%v; logged %q", err, &logged)
	}
}
