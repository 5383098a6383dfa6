//go:build linux

package recipes

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/elastic/go-elasticsearch/v8"
	vault "github.com/hashicorp/vault/api"
	docker "github.com/moby/moby/client"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
	"evenkeel.example/evenkeel/shim"
)

// silence is a reply that never comes.
const silence = ""

// serve starts a server on loopback that gives one caller the reply, and any other a 401.
func serve(t *testing.T, reply, refusal string) settings {
	s := settings{ca: peer.NewCert(t), caller: peer.NewCert(t)}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Elastic-Product", "Elasticsearch")
		if certs := r.TLS.PeerCertificates; len(certs) == 0 || !certs[0].Equal(s.caller.Pair.Leaf) {
			http.Error(w, refusal, http.StatusUnauthorized)
			return
		}
		if reply == silence {
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, reply)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{s.ca.Pair}, ClientAuth: tls.RequestClientCert}
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	s.addr = server.Listener.Addr().String()
	return s
}

func serveJSON(t *testing.T) settings { return serve(t, `{"data":{}}`, unknownCaller) }

func (s settings) url() string { return "https://" + s.addr }

func (s settings) tls() *tls.Config {
	config := s.ca.Trust()
	config.Certificates = []tls.Certificate{s.caller.Pair}
	return config
}

func statusError(status int) error {
	if status == http.StatusOK {
		return nil
	}
	return errors.New(http.StatusText(status))
}

// clearEnvironment keeps the machine's own accounts and servers out of a test.
func clearEnvironment(t *testing.T, prefix string) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, prefix) {
			t.Setenv(name, "")
		}
	}
}

func TestDockerClonesTheTransportAndKeepsItsSettings(t *testing.T) {
	checkSettings(t, func(t *testing.T, s settings) (*shim.Handle, error) {
		transport, handle := shim.From(&http.Transport{Proxy: http.ProxyURL(s.proxy)})
		client := must(docker.New(docker.WithHost("tcp://"+s.addr), docker.WithHTTPClient(&http.Client{Transport: transport}),
			docker.WithTLSClientConfig(s.ca.CertFile, s.caller.CertFile, s.caller.KeyFile), docker.WithAPIVersion(docker.MaxAPIVersion)))
		defer client.Close()
		_, err := client.Info(t.Context(), docker.InfoOptions{})
		return handle, err
	}, serveJSON(t), false)
}

func elasticsearchInfo(client *elasticsearch.Client) error {
	resp, err := client.Info()
	if err != nil {
		return err
	}
	resp.Body.Close()
	return statusError(resp.StatusCode)
}

func askElasticsearch(t *testing.T, s settings, fingerprint string) (*shim.Handle, error) {
	config := elasticsearch.Config{Addresses: []string{s.url()}, DisableRetry: true, CertificateFingerprint: fingerprint}
	client, transport, handle, err := elasticsearchRecipe(config, s.tls())
	check(t, err)
	transport.Proxy = http.ProxyURL(s.proxy)
	return handle, elasticsearchInfo(client)
}

func TestElasticsearch(t *testing.T) {
	checkSettings(t, func(t *testing.T, s settings) (*shim.Handle, error) { return askElasticsearch(t, s, "") }, serveJSON(t), true)
}

func TestElasticsearchPinsAFingerprint(t *testing.T) {
	s := serveJSON(t)
	// A pinned connection presents no certificate, so the server's 401 shows that it was made.
	for cert, refusal := range map[*peer.Cert]string{s.ca: unknownCaller, s.caller: "fingerprint mismatch"} {
		pin := sha256.Sum256(cert.Pair.Leaf.Raw)
		handle, err := askElasticsearch(t, s, hex.EncodeToString(pin[:]))
		wantRefusal(t, err, refusal)
		wantPassed(t, handle, true)
	}
}

func TestElasticsearchClonesTheTransportForItsOwnCA(t *testing.T) {
	checkSettings(t, func(_ *testing.T, s settings) (*shim.Handle, error) {
		transport, handle := shim.From(nil)
		transport.Proxy, transport.TLSClientConfig.Certificates = http.ProxyURL(s.proxy), s.tls().Certificates
		return handle, elasticsearchInfo(must(elasticsearch.NewClient(elasticsearch.Config{
			Addresses: []string{s.url()}, CACert: must(os.ReadFile(s.ca.CertFile)), Transport: transport, DisableRetry: true,
		})))
	}, serveJSON(t), false)
}

func newVault(t *testing.T, s settings) (*vault.Client, *shim.Handle) {
	clearEnvironment(t, "VAULT_")
	config, handle := vaultRecipe()
	if s.proxy != nil {
		t.Setenv(vault.EnvVaultProxyAddr, s.proxy.String())
		check(t, config.ReadEnvironment())
	}
	config.Address, config.MaxRetries = s.url(), 0
	check(t, config.ConfigureTLS(&vault.TLSConfig{CACert: s.ca.CertFile, ClientCert: s.caller.CertFile, ClientKey: s.caller.KeyFile}))
	return must(vault.NewClient(config)), handle
}

func TestVault(t *testing.T) {
	checkSettings(t, func(t *testing.T, s settings) (*shim.Handle, error) {
		client, handle := newVault(t, s)
		_, err := client.Logical().ReadWithContext(t.Context(), "secret/a")
		return handle, err
	}, serveJSON(t), true)
}

func TestVaultsSettersWorkAfterUse(t *testing.T) {
	client, handle := newVault(t, serveJSON(t))
	must(client.Logical().ReadWithContext(t.Context(), "secret/a"))

	dir := must(os.MkdirTemp("", "agent")) // A test's own directory can be too long for a socket.
	defer os.RemoveAll(dir)
	listener := must(net.Listen("unix", filepath.Join(dir, "s")))
	defer listener.Close()
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // It ends with the listener.
		if r.Close {
			_, _ = io.WriteString(w, `{"data":{"from":"the agent"}}`)
		}
	}))
	client.SetMaxIdleConnections(1)
	client.SetDisableKeepAlives(true)
	check(t, client.SetAddress("unix://"+listener.Addr().String()))
	secret, err := client.Logical().ReadWithContext(t.Context(), "secret/a")
	if origins := handle.Stats().Origins; err != nil || secret == nil || secret.Data["from"] != "the agent" || len(origins) != 2 {
		t.Errorf("got %+v and %v, through %+v", secret, err, origins)
	}
}

func TestResty(t *testing.T) {
	checkSettings(t, func(t *testing.T, s settings) (*shim.Handle, error) {
		client, handle := restyRecipe()
		client.SetRootCertificate(s.ca.CertFile).SetCertificates(s.caller.Pair)
		if s.proxy != nil {
			client.SetProxy(s.proxy.String())
		}
		resp, err := client.R().SetContext(t.Context()).Get(s.url())
		if err != nil {
			return handle, err
		}
		return handle, statusError(resp.StatusCode())
	}, serveJSON(t), true)
}

func TestCleanhttp(t *testing.T) {
	checkSettings(t, func(t *testing.T, s settings) (*shim.Handle, error) {
		client, handle := cleanhttpRecipe()
		transport := client.Transport.(*http.Transport)
		transport.TLSClientConfig, transport.Proxy = s.tls(), http.ProxyURL(s.proxy)
		resp, err := client.Get(s.url())
		if err != nil {
			return handle, err
		}
		resp.Body.Close()
		return handle, statusError(resp.StatusCode)
	}, serveJSON(t), true)
}

func askS3(t *testing.T, s settings, own *awshttp.BuildableClient) (*shim.Handle, error) {
	clearEnvironment(t, "AWS_")
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none,
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "test", "AWS_MAX_ATTEMPTS": "1",
		"AWS_ENDPOINT_URL": s.url(), "AWS_CA_BUNDLE": s.ca.CertFile,
	} {
		t.Setenv(name, value)
	}
	config, handle, err := awsRecipe(t.Context(), own.WithTransportOptions(func(transport *http.Transport) {
		transport.Proxy, transport.TLSClientConfig.Certificates = http.ProxyURL(s.proxy), s.tls().Certificates
	}))
	check(t, err)
	client := s3.NewFromConfig(config, func(o *s3.Options) { o.BaseEndpoint = new(s.url()) })
	_, err = client.ListBuckets(t.Context(), new(s3.ListBucketsInput))
	return handle, err
}

func TestAWSConfigLoader(t *testing.T) {
	s := serve(t, "<ListAllMyBucketsResult/>", "<Error><Code>"+unknownCaller+"</Code></Error>")
	checkSettings(t, func(t *testing.T, s settings) (*shim.Handle, error) {
		return askS3(t, s, awshttp.NewBuildableClient())
	}, s, true)

	_, err := askS3(t, s, awshttp.NewBuildableClient().WithDialerOptions(func(d *net.Dialer) {
		d.Control = func(string, string, syscall.RawConn) error { return errors.New("its own dialer") }
	}))
	wantRefusal(t, err, "its own dialer")
	_, err = askS3(t, serve(t, silence, ""), awshttp.NewBuildableClient().WithReadTimeout(time.Millisecond))
	wantRefusal(t, err, "timeout awaiting")
}
