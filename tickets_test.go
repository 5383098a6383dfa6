package evenkeel_test

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"evenkeel.example/evenkeel/internal/simtest"
)

// On a real socket the server's alert races with our writes, and a reset follows it.
func TestLateRefusalOfATicketLosesNoBody(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			n, _ := io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(rw, strconv.FormatInt(n, 10))
		}))
		s.EnableHTTP2, s.Config.ErrorLog = http2, log.New(io.Discard, "", 0)
		s.TLS = &tls.Config{Certificates: []tls.Certificate{simtest.ServerCert}, VerifyConnection: func(state tls.ConnectionState) error {
			if state.DidResume {
				return errors.New("this server resumes nothing")
			}
			return nil
		}}
		s.StartTLS()
		defer s.Close()
		for _, size := range []int64{10, 100 << 10} {
			transport := localTransport(t)
			for range 3 {
				req := simtest.NewRequest(t.Context(), http.MethodPost, s.URL, io.LimitReader(simtest.Endless{}, size))
				req.ContentLength = size
				if _, got, err := simtest.Fetch(transport, req); err != nil || got != strconv.FormatInt(size, 10) {
					t.Errorf("HTTP/2 %v: the server got %q of %d bytes, error %v", http2, got, size, err)
				}
				transport.CloseIdleConnections()
			}
		}
	}
}
