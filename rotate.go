package evenkeel

import (
	"crypto/tls"
	"crypto/x509"
)

// rotation is what the setters have put in place of parts of TLSClientConfig.
type rotation struct {
	cert     *tls.Certificate
	roots    *x509.CertPool
	hasRoots bool
	// happened keeps sessions apart from the earlier ones in the user's own cache.
	happened bool
}

// applyTo returns a changed copy of config, or config itself if nothing is to change.
func (r *rotation) applyTo(config *tls.Config) *tls.Config {
	if r.cert == nil && !r.hasRoots {
		return config
	}
	if config = config.Clone(); config == nil {
		config = new(tls.Config)
	}
	if r.cert != nil {
		config.Certificates, config.GetClientCertificate = []tls.Certificate{*r.cert}, nil
	}
	if r.hasRoots {
		config.RootCAs = cloneRoots(r.roots)
	}
	return config
}

func cloneRoots(roots *x509.CertPool) *x509.CertPool {
	if roots == nil {
		return nil
	}
	return roots.Clone()
}

// SetClientCertificate makes cert the client certificate from now on, in place
// of any that TLSClientConfig gives. Requests under way finish, but no later one
// uses a connection or a session that was made before.
func (t *Transport) SetClientCertificate(cert tls.Certificate) {
	t.rotate(func(r *rotation) { r.cert = &cert })
}

// SetRootCAs makes a copy of roots the RootCAs of TLSClientConfig from now on.
// An empty pool trusts nothing, and nil stands for the system's. Requests under
// way finish, but no later one uses a connection or a session that was made
// before. Like that field, it does not bear on InsecureSkipVerify or DialTLSContext.
func (t *Transport) SetRootCAs(roots *x509.CertPool) {
	t.rotate(func(r *rotation) { r.roots, r.hasRoots = cloneRoots(roots), true })
}

func (t *Transport) rotate(change func(*rotation)) {
	t.mu.Lock()
	change(&t.rotation)
	t.rotation.happened = true
	c := t.core.Load()
	if c != nil {
		c.setTLS(&t.rotation)
	}
	t.mu.Unlock()
	if c != nil {
		c.pool.Rotate()
	}
}
