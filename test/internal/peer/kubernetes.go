package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// Cluster is a Kubernetes API server with an etcd of its own. RBAC is on, and
// nobody may be anonymous. No controller runs, so a test itself creates the
// service accounts and EndpointSlices that it needs.
type Cluster struct {
	// Server is kube-apiserver. Its Cert.CertFile is the CA to trust.
	*Server
	// AdminToken is a bearer token that may do anything.
	AdminToken string
	// Caller is a client certificate that the server knows. Its user is its common
	// name, and has no roles.
	Caller *Cert

	client *http.Client
}

// Kubernetes starts a cluster, and returns once it is ready. That takes seconds,
// so share it between subtests. The flags are added to kube-apiserver's.
func Kubernetes(t testing.TB, site Site, flags ...string) *Cluster {
	t.Helper()
	Need(t, "kube-apiserver")
	etcd := Start(t, site, "", "etcd", "--data-dir={dir}/data", "--unsafe-no-fsync", "--enable-grpc-gateway=false",
		"--listen-client-urls=http://{addr}", "--advertise-client-urls=http://{addr}", "--listen-peer-urls=http://{host}:0")
	c := &Cluster{AdminToken: "admin-token", Caller: NewCert(t)}
	c.Server = Start(t, site, c.AdminToken+",admin,1,system:masters\n", "kube-apiserver", append([]string{
		"--etcd-servers=http://" + etcd.Addr, "--bind-address={host}", "--secure-port={port}", "--advertise-address={host}",
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file={cert}", "--tls-private-key-file={key}", "--client-ca-file=" + c.Caller.CertFile,
		"--token-auth-file={config}", "--anonymous-auth=false", "--authorization-mode=RBAC",
		"--service-account-issuer=test", "--service-account-key-file={cert}", "--service-account-signing-key-file={key}",
	}, flags...)...)
	c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: c.Cert.Trust(), DialContext: site.Dial, DisableKeepAlives: true}}
	c.awaitReady(t)
	return c
}

// URL is where the API server is.
func (c *Cluster) URL() string { return "https://" + c.Addr }

// Restart kills the API server if it runs, starts it at the same address, and
// returns once it is ready. Objects and tokens are kept.
func (c *Cluster) Restart(t testing.TB) {
	t.Helper()
	c.Server.Restart(t)
	c.awaitReady(t)
}

// Do sends a JSON body, which may be empty, as the admin. It returns the reply's
// body, and fails the test unless that is a success. A PATCH is a merge patch.
func (c *Cluster) Do(t testing.TB, method, path, body string) []byte {
	t.Helper()
	reply, err := c.send(t.Context(), method, path, body)
	if err != nil {
		t.Fatalf("%s %s: %v", method, path, err)
	}
	return reply
}

// ServiceAccount creates an account that has no roles, and returns a token of it.
func (c *Cluster) ServiceAccount(t testing.TB, namespace, name string) string {
	t.Helper()
	c.Do(t, http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts", fmt.Sprintf(`{"metadata":{"name":%q}}`, name))
	return c.Token(t, namespace, name)
}

// Token returns a new token of a service account, which is good for an hour.
func (c *Cluster) Token(t testing.TB, namespace, name string) string {
	t.Helper()
	var request struct{ Status struct{ Token string } }
	reply := c.Do(t, http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+name+"/token", `{"spec":{}}`)
	if err := json.Unmarshal(reply, &request); err != nil {
		t.Fatal(err)
	}
	return request.Status.Token
}

func (c *Cluster) send(ctx context.Context, method, path, body string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.URL()+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.AdminToken)
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %s", resp.Status, reply)
	}
	return reply, err
}

// awaitReady polls, since the server listens before it serves, and makes the
// default namespace later still.
func (c *Cluster) awaitReady(t testing.TB) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	for _, path := range []string{"/readyz", "/api/v1/namespaces/default"} {
		for {
			_, err := c.send(ctx, http.MethodGet, path, "")
			if err == nil {
				break
			}
			select {
			case <-time.After(100 * time.Millisecond):
			case <-ctx.Done():
				t.Fatalf("kube-apiserver never became ready: %v", err)
			}
		}
	}
}
