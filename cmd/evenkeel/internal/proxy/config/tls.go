package config

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// maxFile bounds a config or a PEM file.
const maxFile = 4 << 20

// TLS names the files that secure one side of a connection.
type TLS struct {
	CA         string // It verifies the peer. A listener that has one requires a certificate.
	Cert, Key  string
	ServerName string
	ServerURI  Identity // If it is set, a server must have this name, and need not have its host's.
	Insecure   bool
	Others     []*TLS // These are a listener's further certificates.

	server bool
	place  Place
}

// Material is a TLS as loaded at one moment. The zero value is for a nil TLS.
type Material struct {
	Config *tls.Config
	// Sum changes with anything in Config, and PeerSum only with what decides
	// which peers are accepted.
	Sum, PeerSum [sha256.Size]byte
	// ByName has each of a listener's certificates, if it has several. The sums then cover them all.
	ByName []Material
	Expiry map[string]time.Time // It says when each file of certificates stops working.
}

// Load reads the files.
func (t *TLS) Load() (Material, error) {
	if t == nil {
		return Material{}, nil
	}
	var pems [3][]byte
	for i, name := range []string{t.CA, t.Cert, t.Key} {
		if name == "" {
			continue
		}
		data, err := readFile(name)
		if err != nil {
			return Material{}, t.place.errorf("%w; give the path of a PEM file that the proxy may read", err)
		}
		pems[i] = bytes.TrimPrefix(data, []byte("\ufeff"))
	}
	m := Material{Config: &tls.Config{ServerName: t.ServerName, InsecureSkipVerify: t.Insecure}}
	m.PeerSum = sha256.Sum256(fmt.Appendf(nil, "%q %q %t %x", t.ServerName, t.ServerURI, t.Insecure, pems[0]))
	m.Sum = sha256.Sum256(fmt.Appendf(nil, "%x %x %x", m.PeerSum, pems[1], pems[2]))
	if t.CA != "" {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(pems[0]) {
			return Material{}, t.place.errorf("%q holds no certificate; give a PEM file with a BEGIN CERTIFICATE line", t.CA)
		}
		if t.server {
			m.Config.ClientCAs, m.Config.ClientAuth = pool, tls.RequireAndVerifyClientCert
		} else {
			m.Config.RootCAs = pool
		}
	}
	if t.ServerURI != "" {
		requireURI(m.Config, t.ServerURI)
	}
	if t.Cert != "" {
		pair, err := tls.X509KeyPair(pems[1], pems[2])
		if err != nil {
			return Material{}, t.place.errorf("%q and %q: %w; give a PEM certificate and its own unencrypted key", t.Cert, t.Key, err)
		}
		m.Config.Certificates = []tls.Certificate{pair}
	}
	m.noteExpiry(t.CA, pems[0], t.Cert, pems[1])
	return m, nil
}

// Certificates are the loaded forms of all the TLS settings in a Config.
type Certificates map[*TLS]Material

// Certificates reads every certificate and key that c names.
func (c *Config) Certificates() (Certificates, error) { return c.loadEach((*TLS).Load) }

// allTLS lists c's TLS settings. Some may be nil, or the same.
func (c *Config) allTLS() []*TLS {
	var all []*TLS
	for _, l := range c.Listeners {
		all = append(all, l.TLS)
		if l.TLS != nil {
			all = append(all, l.TLS.Others...)
		}
		for _, r := range l.Routes {
			if r.Auth != nil {
				all = append(all, r.Auth.TLS)
			}
		}
	}
	for _, u := range c.Upstreams {
		all = append(all, u.TLS)
	}
	return all
}

func (c *Config) loadEach(load func(*TLS) (Material, error)) (Certificates, error) {
	loaded := Certificates{}
	var errs []error
	for _, t := range c.allTLS() {
		if _, done := loaded[t]; done {
			continue
		}
		m, err := load(t)
		loaded[t] = m
		if err != nil && len(errs) < maxErrors {
			errs = append(errs, err)
		}
	}
	for _, l := range c.Listeners {
		loaded.join(l.TLS)
	}
	return loaded, errors.Join(errs...)
}

func readFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err == nil && len(data) > maxFile {
		err = fmt.Errorf("%s is over the limit of %d MiB", name, maxFile>>20)
	}
	return data, err
}
