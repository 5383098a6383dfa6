package h3_test

import (
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"testing"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/internal/testcert"
)

func TestStatsRecordAndHooks(t *testing.T) {
	w := newWorld(t)
	w.handler = func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Content-Encoding", r.Header.Get("Accept-Encoding"))
		packed := gzip.NewWriter(rw)
		defer packed.Close()
		_, _ = io.Copy(packed, r.Body)
	}
	w.start()
	var (
		r      reply
		record evenkeel.Record
		mu     sync.Mutex
		events []string
		sent   uint64
	)
	note := func(event string) { mu.Lock(); defer mu.Unlock(); events = append(events, event) }
	ctx := httptrace.WithClientTrace(evenkeel.WithRecord(t.Context(), &record), &httptrace.ClientTrace{
		GetConn:              func(addr string) { events = []string{"get " + addr} },
		GotConn:              func(info httptrace.GotConnInfo) { note("got " + info.Conn.RemoteAddr().Network()) },
		WroteHeaders:         func() { note("headers") },
		WroteRequest:         func(httptrace.WroteRequestInfo) { note("request") },
		GotFirstResponseByte: func() { note("first") },
	})
	w.until("on HTTP/3", func() bool {
		r = w.send(ctx, http.MethodPost, "/", strings.NewReader("text"))
		w.must(r.err)
		sent++
		return r.ProtoMajor == 3
	})

	addr := w.tcp.Addr().String()
	if r.text != "text" || !r.Uncompressed || r.TLS.NegotiatedProtocol != "h3" {
		t.Errorf("got %q in %+v", r.text, r.Response)
	}
	if got := strings.Join(events, ", "); got != "get "+addr+", got udp, headers, request, first" {
		t.Error(got)
	}
	if s := record.Summary(); s.Protocol != "HTTP/3.0" || s.Addr != addr || s.Attempts != 1 || s.Phase != evenkeel.PhaseDone || s.Delivery != evenkeel.Answered || s.ProtocolReason == "" {
		t.Errorf("%+v", s)
	}
	w.until("at rest", func() bool { return w.stats().InFlight == 0 })
	if s := w.stats(); len(w.transport.Stats().Origins) != 1 || s.Requests != sent || s.Conns.Idle < 2 || s.FullHandshakes < 2 {
		t.Errorf("after %d requests: %+v", sent, s)
	}
	w.transport.CloseIdleConnections()
	w.until("closed", func() bool { return w.stats().Conns == evenkeel.ConnStats{} })
	w.reach(3)
}

func TestRotatedCertificateIsPresented(t *testing.T) {
	w := newWorld(t)
	w.quicTLS.ClientAuth = tls.RequireAnyClientCert
	w.handler = func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprint(rw, r.TLS.PeerCertificates[0].Subject.CommonName)
	}
	w.start()
	for _, name := range []string{"first", "second"} {
		cert, _ := testcert.New(name)
		w.transport.SetClientCertificate(cert)
		w.until("on HTTP/3", func() bool {
			r := w.send(t.Context(), http.MethodGet, "/", nil)
			if w.must(r.err); r.text != name {
				t.Fatalf("%s saw %q, not %q", r.Proto, r.text, name)
			}
			return r.ProtoMajor == 3
		})
	}
}

// The server allows 100 streams on a conn, and answers none until all have come.
func TestNoRequestWaitsForAStream(t *testing.T) {
	const n = 350
	w := newWorld(t)
	var arrived, done sync.WaitGroup
	arrived.Add(n)
	w.handler = func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/together" {
			arrived.Done()
			arrived.Wait()
		}
	}
	w.start().reach(3)
	for range n {
		done.Go(func() {
			if r := w.send(t.Context(), http.MethodPost, "/together", nil); r.err != nil {
				t.Error(r.err)
			}
		})
	}
	done.Wait()
}
