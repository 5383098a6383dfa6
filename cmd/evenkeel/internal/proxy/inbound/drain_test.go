package inbound

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/internal/testcert"
)

func TestDrainAnswersANewCallerWhateverItSpeaks(t *testing.T) {
	for _, c := range []struct {
		scheme, proto string
		speak         func(*http.Protocols, bool)
	}{
		{"http", "HTTP/1.1", (*http.Protocols).SetHTTP1},
		{"http", "HTTP/2.0", (*http.Protocols).SetUnencryptedHTTP2},
		{"https", "HTTP/1.1", (*http.Protocols).SetHTTP1},
		{"https", "HTTP/2.0", (*http.Protocols).SetHTTP2},
	} {
		for _, silence := range []time.Duration{time.Millisecond, firstRequestGrace - time.Millisecond} {
			synctest.Test(t, func(t *testing.T) {
				r := listen(t, func(s Stream) { say(s, "") })
				cert, roots := testcert.New("proxy.test")
				if c.scheme == "https" {
					r.SetTLS(config.Material{Config: &tls.Config{Certificates: []tls.Certificate{cert}}, Sum: [32]byte{1}})
				}
				conn := r.dial("")
				transport := &http.Transport{
					DialContext:     func(context.Context, string, string) (net.Conn, error) { return conn, nil },
					TLSClientConfig: &tls.Config{RootCAs: roots},
					Protocols:       new(http.Protocols),
				}
				c.speak(transport.Protocols, true)
				synctest.Wait()
				drained := make(chan bool, 1)
				go func() { drained <- r.Drain(t.Context()) }()
				time.Sleep(silence)

				reply, err := (&http.Client{Transport: transport}).Post(c.scheme+"://proxy.test/", "", nil)
				if err != nil {
					t.Fatalf("%s by %s after %v: %v", c.scheme, c.proto, silence, err)
				}
				reply.Body.Close()
				if reply.Proto != c.proto || !<-drained {
					t.Errorf("%s by %s after %v: got %s, or the drain did not finish", c.scheme, c.proto, silence, reply.Proto)
				}
			})
		}
	}
}
