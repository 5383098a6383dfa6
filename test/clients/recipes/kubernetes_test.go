//go:build linux

package recipes

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/elastic/go-elasticsearch/v8"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/transport"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
	"evenkeel.example/evenkeel/shim"
)

// restConfig has a Host without a scheme, for which client-go chooses by the TLS settings.
func (s settings) restConfig() *rest.Config {
	config := &rest.Config{Host: s.addr, Proxy: http.ProxyURL(s.proxy)}
	config.CAFile = s.ca.CertFile
	if s.caller != nil {
		config.CertFile, config.KeyFile = s.caller.CertFile, s.caller.KeyFile
	}
	return config
}

func namespaces(t *testing.T, config *rest.Config) (dynamic.ResourceInterface, *shim.Handle) {
	handle, client, err := kubernetesRecipe(t.Context(), config, 10*time.Millisecond)
	check(t, err)
	return must(dynamic.NewForConfigAndClient(config, client)).Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}), handle
}

func list(t *testing.T, config *rest.Config) (*shim.Handle, error) {
	client, handle := namespaces(t, config)
	_, err := client.List(t.Context(), metav1.ListOptions{})
	return handle, err
}

// execPlugin is a plug-in that prints the given credentials.
func execPlugin(t *testing.T, status map[string]string) *clientcmdapi.ExecConfig {
	const version = "client.authentication.k8s.io/v1"
	file := filepath.Join(t.TempDir(), "credentials")
	check(t, os.WriteFile(file, must(json.Marshal(map[string]any{"apiVersion": version, "kind": "ExecCredential", "status": status})), 0o600))
	return &clientcmdapi.ExecConfig{APIVersion: version, Command: "cat", Args: []string{file}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode}
}

func TestKubernetes(t *testing.T) {
	cluster := peer.Kubernetes(t, peer.Loopback, "--authorization-mode=AlwaysAllow")
	c := settings{addr: cluster.Addr, ca: cluster.Cert, caller: cluster.Caller}
	checkSettings(t, func(t *testing.T, s settings) (*shim.Handle, error) { return list(t, s.restConfig()) }, c, true)

	for _, right := range []bool{true, false} {
		secret, caller, refusal := cluster.AdminToken, c.caller, ""
		if !right {
			secret, caller, refusal = "wrong", peer.NewCert(t), unknownCaller
		}
		cert, key := string(must(os.ReadFile(caller.CertFile))), string(must(os.ReadFile(caller.KeyFile)))
		for name, set := range map[string]func(*rest.Config){
			"token":      func(config *rest.Config) { config.BearerToken = secret },
			"exec token": func(config *rest.Config) { config.ExecProvider = execPlugin(t, map[string]string{"token": secret}) },
			"a wrapper's token": func(config *rest.Config) {
				config.Wrap(func(rt http.RoundTripper) http.RoundTripper { return transport.NewBearerAuthRoundTripper(secret, rt) })
			},
			"exec certificate": func(config *rest.Config) {
				config.ExecProvider = execPlugin(t, map[string]string{"clientCertificateData": cert, "clientKeyData": key})
			},
		} {
			t.Run(fmt.Sprint(name, " right=", right), func(t *testing.T) {
				config := settings{addr: c.addr, ca: c.ca}.restConfig()
				set(config)
				handle, err := list(t, config)
				wantRefusal(t, err, refusal)
				wantPassed(t, handle, true)
				if origin := handle.Stats().Origins[0].Origin; origin != c.url() {
					t.Errorf("the credentials went to %s", origin)
				}
			})
		}
	}

	t.Run("watch", func(t *testing.T) {
		client, handle := namespaces(t, c.restConfig())
		watcher := must(client.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=watched"}))
		defer watcher.Stop()
		object := new(unstructured.Unstructured)
		object.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})
		object.SetName("watched")
		must(client.Create(t.Context(), object, metav1.CreateOptions{}))
		if event := <-watcher.ResultChan(); event.Type != watch.Added {
			t.Errorf("got %+v", event)
		}
		wantPassed(t, handle, true)
	})

	t.Run("a new CA file", func(t *testing.T) {
		s := c
		s.ca = peer.NewCert(t)
		config := s.restConfig()
		config.QPS = -1
		client, _ := namespaces(t, config)
		for _, step := range []struct {
			ca      *peer.Cert
			refusal string
		}{{s.ca, "unknown authority"}, {c.ca, ""}, {c.caller, "unknown authority"}} {
			check(t, os.WriteFile(s.ca.CertFile, must(os.ReadFile(step.ca.CertFile)), 0o600))
			var err error
			check(t, wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
				_, err = client.List(ctx, metav1.ListOptions{})
				return (err == nil) == (step.refusal == ""), nil
			}))
			wantRefusal(t, err, step.refusal)
		}
	})
}

func TestTheDefaultTransportServesClientGoAndItsLike(t *testing.T) {
	defer func(old http.RoundTripper) { http.DefaultTransport = old }(http.DefaultTransport)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Elastic-Product", "Elasticsearch")
	}))
	defer server.Close()
	handle := defaultRecipe()
	must(http.Get(server.URL)).Body.Close()
	must(must(rest.HTTPClientFor(&rest.Config{Host: server.URL})).Get(server.URL)).Body.Close()
	// This one asserts the type, and clones.
	check(t, elasticsearchInfo(must(elasticsearch.NewClient(elasticsearch.Config{Addresses: []string{server.URL}}))))
	if origins := handle.Stats().Origins; len(origins) != 1 || origins[0].Requests != 2 {
		t.Errorf("want two requests through Evenkeel, got %+v", origins)
	}
}
