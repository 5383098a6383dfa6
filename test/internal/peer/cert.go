package peer

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"evenkeel.example/evenkeel/internal/testcert"
)

// Cert is a self-signed certificate.
type Cert struct {
	// CertFile, KeyFile and BundleFile hold it, its key, and both, as PEM.
	CertFile, KeyFile, BundleFile string
	// Pair is for a Go server.
	Pair tls.Certificate
}

// NewCert makes a certificate for localhost, 127.0.0.1 and addrs.
func NewCert(t testing.TB, addrs ...netip.Addr) *Cert {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	names := []string{"localhost", "127.0.0.1"}
	for _, addr := range addrs {
		if addr.IsValid() { // The zero Site has none.
			names = append(names, addr.String())
		}
	}
	pair, _ := testcert.New(names...)
	keyDER, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	check(err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})

	dir := t.TempDir()
	save := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		check(os.WriteFile(path, content, 0o600))
		return path
	}
	return &Cert{save("cert.pem", certPEM), save("key.pem", keyPEM), save("bundle.pem", slices.Concat(certPEM, keyPEM)), pair}
}

// Trust returns a client's configuration that accepts c alone.
func (c *Cert) Trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.Pair.Leaf)
	return &tls.Config{RootCAs: roots}
}
