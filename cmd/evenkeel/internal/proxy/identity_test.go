package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// issue returns a certificate from ca with the given names, each as "URI:..." or "DNS:...".
func (ca identity) issue(t *testing.T, life time.Duration, names ...string) identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(life)}
	for _, name := range names {
		if uri, ok := strings.CutPrefix(name, "URI:"); ok {
			template.URIs = append(template.URIs, must(url.Parse(uri)))
		} else {
			template.DNSNames = append(template.DNSNames, strings.TrimPrefix(name, "DNS:"))
		}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, ca.pair.Leaf, key.Public(), ca.pair.PrivateKey))
	file := filepath.Join(t.TempDir(), "both.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return identity{file, file, must(tls.X509KeyPair(text, text))}
}

func TestAllowCallers(t *testing.T) {
	t.Parallel()
	ca := newIdentity(t)
	r := start(t, fmt.Sprintf(`
access_log: stdout
listeners:
- address: 0
  tls: {cert: %q, key: %q, client_ca: %[1]q}
  http3: true
  routes:
  - {path: /shop, upstream: up, allow_callers: ["spiffe://example.org/ns/shop/*", cart.example.org]}
  - {upstream: up}
upstreams: {up: {url: %[3]q}}`, ca.cert, ca.key, backend(t, says("in")).URL))
	r.url = "https://" + r.addr
	for names, allowed := range map[string]bool{
		"URI:spiffe://example.org/ns/shop/sa/cart DNS:a.test":  true,
		"URI:spiffe://example.org/ns/ops DNS:CART.example.org": true,
		"URI:spiffe://example.org/ns/shopping/sa/cart":         false,
		"DNS:spiffe://example.org/ns/shop/sa/cart":             false,
		"URI:cart.example.org":                                 false,
	} {
		trust := ca.trust()
		trust.Certificates = []tls.Certificate{ca.issue(t, time.Hour, strings.Fields(names)...).pair}
		trust.ClientSessionCache = tls.NewLRUClientSessionCache(0)
		for _, client := range []*http.Client{
			{Transport: &http.Transport{TLSClientConfig: trust.Clone(), DisableKeepAlives: true}}, // Its later requests resume.
			{Transport: &http.Transport{TLSClientConfig: trust.Clone(), DisableKeepAlives: true, ForceAttemptHTTP2: true}},
			r.overQUIC(trust.Clone()),
		} {
			r.do(client, r.request("GET", "/other", nil)).want(t, 200, "")
			if res := r.do(client, r.request("GET", "/shop/x", nil)); allowed {
				res.want(t, 200, "")
			} else {
				res.want(t, 403, "caller_not_allowed")
			}
			for _, path := range []string{"/SHOP/x", "/other/../shop"} {
				r.do(client, r.request("GET", path, nil)).want(t, 400, "ambiguous_path")
			}
		}
	}
	r.stop()
	if n := strings.Count(r.stdout.String(), `"caller":"spiffe://example.org/ns/shop/sa/cart"`); n != 12 {
		t.Errorf("the caller is logged %d times in 12 requests:\n%s", n, &r.stdout)
	}
}

func TestUpstreamIsVerifiedByURI(t *testing.T) {
	t.Parallel()
	const billing = "spiffe://example.org/billing"
	ca := newIdentity(t)
	for name, c := range map[string]struct {
		server identity
		status int
	}{
		"its name":          {ca.issue(t, time.Hour, "URI:"+billing), 200},
		"another name":      {ca.issue(t, time.Hour, "URI:"+billing+"2"), 502},
		"the host's name":   {ca, 502},
		"expired":           {ca.issue(t, -time.Hour, "URI:"+billing), 502},
		"another authority": {newIdentity(t).issue(t, time.Hour, "URI:"+billing), 502},
	} {
		t.Run(name, func(t *testing.T) {
			s := httptest.NewUnstartedServer(says("in"))
			s.TLS, s.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{c.server.pair}}, discardLog
			s.StartTLS()
			defer s.Close()
			res := start(t, simple(s.URL, "", fmt.Sprintf("tls: {ca: %q, server_name: %q}", ca.cert, billing))).get("/")
			if why := res.Header.Get("Proxy-Status"); res.StatusCode != c.status || c.status == 502 && !strings.Contains(why, "tls_certificate_error") {
				t.Errorf("got %d, %s", res.StatusCode, why)
			}
		})
	}
}

func TestCertificateExpiryIsAMetric(t *testing.T) {
	t.Parallel()
	ca := newIdentity(t)
	const format = "admin: localhost:0\nlisteners: {address: 0, routes: {upstream: up}}\nupstreams: {up: {url: 'https://127.0.0.1:1', tls: {ca: %q, cert: %q, key: %[2]q}}}"
	first, renewed := ca.issue(t, time.Minute*10, "DNS:a.test"), ca.issue(t, time.Minute*20, "DNS:a.test")
	r := start(t, fmt.Sprintf(format, ca.cert, first.cert))
	for _, own := range []identity{first, renewed} {
		r.mustReload(fmt.Sprintf(format, ca.cert, own.cert))
		page := r.read(r.h1.Get("http://" + r.admin.Addr().String() + "/metrics")).body
		const name = "\nevenkeel_proxy_certificate_expiry_timestamp_seconds"
		for _, id := range []identity{ca, own} {
			if want := fmt.Sprintf("%s{file=%q} %g\n", name, id.cert, float64(id.pair.Leaf.NotAfter.Unix())); !strings.Contains(page, want) || strings.Count(page, name) != 2 {
				t.Errorf("no %s, or too many, in %q", want, strings.Split(page, name)[1:])
			}
		}
	}
}

func TestOneHostsAuthorityCannotVouchForAnothersCallers(t *testing.T) {
	t.Parallel()
	const cart = "spiffe://example.org/cart"
	own, partner := newIdentity(t), newIdentity(t)
	r := start(t, fmt.Sprintf(`
listeners:
- address: 0
  tls: [{cert: %[1]q, key: %[1]q, client_ca: %[2]q}, {cert: %[3]q, key: %[3]q, client_ca: %[4]q}]
  routes: [{hosts: [own.test, unnamed.test], allow_callers: %[5]q, respond: {status: 200}}]`,
		own.issue(t, time.Hour, "DNS:own.test").cert, own.cert, own.issue(t, time.Hour, "DNS:partner.test").cert, partner.cert, cart))
	r.url = "https://" + r.addr
	for serverName, issuer := range map[string]identity{"own.test": own, "partner.test": partner} {
		trust := own.trust()
		trust.ServerName, trust.Certificates = serverName, []tls.Certificate{issuer.issue(t, time.Hour, "URI:"+cart).pair}
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
		for host, refusal := range map[string]int{"own.test": 421, "unnamed.test": 403} {
			req := r.request("GET", "/", nil)
			req.Host = host
			if got := r.do(client, req).StatusCode; got != map[string]int{"own.test": 200, "partner.test": refusal}[serverName] {
				t.Errorf("%s by way of %s: got %d", host, serverName, got)
			}
		}
	}
}
