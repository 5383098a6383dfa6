package probe

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/testcert"
)

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func pemFile(t *testing.T, blocks ...*pem.Block) string {
	t.Helper()
	text := "\uFEFF"
	for _, b := range blocks {
		text += strings.ReplaceAll(string(pem.EncodeToMemory(b)), "\n", "\r\n")
	}
	path := filepath.Join(t.TempDir(), "file.pem")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func certBlock(c tls.Certificate) *pem.Block {
	return &pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]}
}

func keyBlock(t *testing.T, c tls.Certificate) *pem.Block {
	der, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	return &pem.Block{Type: "PRIVATE KEY", Bytes: der}
}

type replica struct {
	cert    tls.Certificate
	handler http.HandlerFunc
}

// startReplicas serves at 127.0.0.1, 127.0.0.2 and so on, and returns their port.
func startReplicas(t *testing.T, replicas ...replica) (port string) {
	port = "0"
	for i, r := range replicas {
		ln, err := net.Listen("tcp", fmt.Sprintf("127.0.0.%d:%s", i+1, port))
		if err != nil {
			t.Skip("needs one port on several loopback addresses:", err)
		}
		_, port, _ = net.SplitHostPort(ln.Addr().String())
		s := &http.Server{Handler: r.handler, TLSConfig: &tls.Config{Certificates: []tls.Certificate{r.cert}}, ErrorLog: log.New(io.Discard, "", 0)}
		go s.ServeTLS(ln, "", "") //nolint:errcheck // It ends with Close.
		t.Cleanup(func() { s.Close() })
	}
	return port
}

func TestOneBadReplicaIsFoundWhicheverIsQuickest(t *testing.T) {
	good, _ := testcert.New("api.test")
	other, _ := testcert.New("other.test")
	ca := pemFile(t, certBlock(good), certBlock(other))
	for finding, bad := range map[string]replica{
		"bad-certificate": {other, func(http.ResponseWriter, *http.Request) { t.Error("a request went to a server that was not verified") }},
		"failing-address": {good, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
		"server-error":    {good, status(http.StatusServiceUnavailable)},
	} {
		port := startReplicas(t, replica{good, ok}, bad, replica{good, ok})
		o := Options{URL: "https://api.test:" + port, CAFile: ca, Timeout: hangTimeout}
		// The order sways the race, and each place is tried more than once.
		for _, list := range []string{"127.0.0.1 127.0.0.2 127.0.0.3", "127.0.0.2 127.0.0.1 127.0.0.3", "127.0.0.1 127.0.0.3 127.0.0.2"} {
			for range 3 {
				r, err := run(t.Context(), o, resolveTo(list))
				if err != nil {
					t.Fatalf("%s: %v", finding, err)
				}
				wantFindings(t, r, finding)
				for _, f := range r.Findings {
					if !strings.Contains(f.Evidence, "127.0.0.2:") || strings.Count(f.Evidence, "127.0.0.") != 1 {
						t.Errorf("%s does not name the bad replica alone: %s", finding, f.Evidence)
					}
				}
			}
		}
	}
}

func TestNoGoodReplicaIsAnError(t *testing.T) {
	cert, _ := testcert.New("other.test")
	port := startReplicas(t, replica{cert, ok}, replica{cert, ok})
	o := Options{URL: "api.test:" + port, CAFile: pemFile(t, certBlock(cert)), Timeout: hangTimeout}
	_, err := run(t.Context(), o, resolveTo("127.0.0.1 127.0.0.2"))
	wantError(t, err, "bad certificate at api.test")
}

func TestALaterServerErrorIsFound(t *testing.T) {
	var requests atomic.Int32
	s := startGo(t, func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 4 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}, nil)
	r := mustProbe(t, Options{URL: s.URL})
	if wantFindings(t, r, "server-error"); !strings.Contains(render(t, r, true), "status 500 for 1 of 4 GETs") {
		t.Errorf("got %+v", r.Findings)
	}
	wantFindings(t, mustProbe(t, Options{URL: startGo(t, status(http.StatusNotFound), nil).URL}))
}

func TestClientCertificate(t *testing.T) {
	client, _ := testcert.New("client.test")
	stranger, _ := testcert.New("stranger.test")
	cert, key := pemFile(t, certBlock(client)), pemFile(t, keyBlock(t, client))
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		s := startGo(t, ok, func(s *httptest.Server) {
			s.TLS.MaxVersion, s.TLS.ClientAuth = version, tls.RequireAnyClientCert
			s.TLS.VerifyConnection = func(state tls.ConnectionState) error {
				if len(state.PeerCertificates) == 0 {
					return io.EOF
				}
				return state.PeerCertificates[0].VerifyHostname("client.test")
			}
		})
		wantFindings(t, mustProbe(t, Options{URL: s.URL, CertFile: cert, KeyFile: key}))
		wantFindings(t, mustProbe(t, Options{URL: s.URL, CertFile: pemFile(t, keyBlock(t, client), certBlock(client))}))
		for want, o := range map[string]Options{
			"give one with --cert":     {},
			"may not accept the one":   {CertFile: pemFile(t, certBlock(stranger), keyBlock(t, stranger))},
			"--key needs --cert":       {KeyFile: key},
			"name the key's file":      {CertFile: cert},
			"holds no certificate":     {CertFile: key, KeyFile: cert},
			"does not match":           {CertFile: cert, KeyFile: pemFile(t, keyBlock(t, stranger))},
			"the key is encrypted":     {CertFile: cert, KeyFile: pemFile(t, &pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte("x")})},
			"--key " + key + ".absent": {CertFile: cert, KeyFile: key + ".absent"},
		} {
			o.URL, o.Insecure, o.Timeout = s.Listener.Addr().String(), true, time.Minute
			_, err := Run(t.Context(), o)
			wantError(t, err, want)
		}
	}
}
