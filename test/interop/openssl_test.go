package interop

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

// An OpenSSL server that verifies clients issues tickets whatever its settings,
// but aborts a handshake that presents one unless it has a session ID context.
// Many programs set none. Each request here takes a new connection.
func TestOpenSSLThatVerifiesClientsLosesNoRequest(t *testing.T) {
	t.Parallel()
	const requests = 10
	for name, c := range map[string]struct {
		flags   []string
		refuses bool
	}{
		"TLS 1.2":                 {[]string{"-tls1_2"}, false},
		"TLS 1.3":                 {[]string{"-tls1_3"}, false},
		"TLS 1.2 with no context": {[]string{"-tls1_2", "-context", ""}, true},
		"TLS 1.3 with no context": {[]string{"-tls1_3", "-context", ""}, true},
	} {
		t.Run(name, func(t *testing.T) {
			site := peer.Across(t, link.Config{Delay: time.Millisecond})
			server := peer.Start(t, site, "", "openssl", append([]string{
				"s_server", "-www", "-accept", "{addr}", "-cert", "{cert}", "-key", "{key}",
				"-Verify", "1", "-verify_return_error", "-CAfile", "{cert}",
			}, c.flags...)...)
			transport := newTransport(t, site, server.Cert)
			transport.TLSClientConfig.Certificates = []tls.Certificate{server.Cert.Pair}
			control := &http.Transport{TLSClientConfig: transport.TLSClientConfig.Clone(), DialContext: site.Dial}
			for who, rt := range map[string]http.RoundTripper{"net/http": control, "Evenkeel": transport} {
				client := &http.Client{Transport: rt, Timeout: time.Minute}
				for i := range requests {
					resp, err := client.Get("https://" + server.Addr)
					if err != nil {
						t.Fatalf("%s, request %d: %v", who, i, err)
					}
					page, err := io.ReadAll(resp.Body)
					resp.Body.Close()
					if err != nil || !strings.Contains(string(page), "Client certificate") {
						t.Errorf("%s, request %d: error %v, and the page %q", who, i, err, page)
					}
				}
			}
			wantRefusals, wantResumed := 0, uint64(requests-1)
			if c.refuses {
				wantRefusals, wantResumed = 1, 0
			}
			refusals, resumed := strings.Count(server.Log(), "session id context uninitialized"), transport.Stats().Origins[0].ResumedHandshakes
			if refusals != wantRefusals || resumed != wantResumed {
				t.Errorf("%d tickets refused and %d taken, want %d and %d", refusals, resumed, wantRefusals, wantResumed)
			}
		})
	}
}
