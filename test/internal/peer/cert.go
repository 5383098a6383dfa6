package peer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// Cert is a self-signed certificate, good for a year.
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
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "peer"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	for _, addr := range addrs {
		if !addr.IsValid() { // as in the zero Site
			continue
		}
		template.IPAddresses = append(template.IPAddresses, addr.AsSlice())
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})

	dir := t.TempDir()
	save := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		check(os.WriteFile(path, content, 0o600))
		return path
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	check(err)
	return &Cert{save("cert.pem", certPEM), save("key.pem", keyPEM), save("bundle.pem", slices.Concat(certPEM, keyPEM)), pair}
}

// Trust returns a client's configuration that accepts c alone.
func (c *Cert) Trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.Pair.Leaf)
	return &tls.Config{RootCAs: roots}
}
