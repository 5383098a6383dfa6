package server

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Name is a host name that the certificate covers and that no DNS server
// knows (RFC 6761). It is for scenarios that bring their own resolver.
const Name = "service.test"

// An Identity is a self-signed RSA-2048 certificate and its key, as PEM. It is
// good for servers and for clients, on loopback and at both ends of the link.
type Identity struct {
	Certificate, Key []byte
}

// NewIdentity makes an identity that lasts a day.
func NewIdentity() (Identity, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Identity{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Evenkeel lab"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
		DNSNames:              []string{Name, "localhost"},
		IPAddresses:           []net.IP{{127, 0, 0, 1}, {192, 0, 2, 1}, {192, 0, 2, 2}},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return Identity{}, err
	}
	return Identity{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
	}, nil
}
