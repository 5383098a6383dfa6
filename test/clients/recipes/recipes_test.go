//go:build linux

// Package recipes runs the recipes of docs/libraries.md with the real libraries.
// Those take minutes to compile. So it is apart from its parent, which the race
// detector covers, and is left out of the builds for other systems.
//
// go.mod pairs the current elastic-transport-go, which holds all of that client's
// use of the transport, with a go-elasticsearch from before its typed API, which
// would add a thousand packages.
package recipes

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/elastic/go-elasticsearch/v8"
	"github.com/go-resty/resty/v2"
	"github.com/hashicorp/go-cleanhttp"
	vault "github.com/hashicorp/vault/api"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/shim"
)

// Each function here holds one block of the page, word for word.

func defaultRecipe() *shim.Handle {
	transport, handle := shim.From(nil)
	http.DefaultTransport = transport
	return handle
}

func kubernetesRecipe(ctx context.Context, config *rest.Config, checkCA time.Duration) (handle *shim.Handle, client *http.Client, err error) {
	beneath := func(rt http.RoundTripper) http.RoundTripper {
		inner := rt
		for layer, ok := inner.(utilnet.RoundTripperWrapper); ok; layer, ok = inner.(utilnet.RoundTripperWrapper) {
			inner = layer.WrappedRoundTripper()
		}
		old, ok := inner.(*http.Transport)
		if !ok || config.Transport != nil {
			return rt // The transport is your own.
		}
		inner, handle = shim.From(old, func(t *evenkeel.Transport) {
			t.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second} // This is client-go's health check.
			var last *x509.CertPool
			if t.TLSClientConfig != nil {
				last = t.TLSClientConfig.RootCAs
			}
			go wait.Until(func() {
				roots, err := cert.NewPool(config.CAFile)
				if err == nil && len(config.CAData) == 0 && !roots.Equal(last) {
					last = roots
					t.SetRootCAs(roots)
				}
				runtime.KeepAlive(rt) // client-go reloads its certificate while rt is referenced.
			}, checkCA, ctx.Done())
		})
		return inner
	}
	own := rest.CopyConfig(config)
	own.WrapTransport = beneath
	own.Wrap(config.WrapTransport) // Your own wrappers go above.
	client, err = rest.HTTPClientFor(own)
	return handle, client, err
}

func elasticsearchRecipe(config elasticsearch.Config, tlsConfig *tls.Config) (*elasticsearch.Client, *http.Transport, *shim.Handle, error) {
	transport, handle := shim.From(nil)
	transport.TLSClientConfig = tlsConfig // Your CA goes here, and not in CACert.
	config.Transport = transport
	client, err := elasticsearch.NewClient(config)
	return client, transport, handle, err
}

func vaultRecipe() (*vault.Config, *shim.Handle) {
	config := vault.DefaultConfig()
	transport, handle := shim.From(config.HttpClient.Transport.(*http.Transport))
	transport.DialContext = nil // It only sets timeouts, and would turn balancing off.
	config.HttpClient.Transport = transport
	return config, handle
}

func restyRecipe() (*resty.Client, *shim.Handle) {
	transport, handle := shim.From(nil)
	client := resty.New().SetTransport(transport) // Call its other setters after this one.
	return client, handle
}

func cleanhttpRecipe() (*http.Client, *shim.Handle) {
	transport, handle := shim.From(cleanhttp.DefaultPooledTransport())
	transport.DialContext = nil // It only sets timeouts, and would turn balancing off.
	client := &http.Client{Transport: transport}
	return client, handle
}

func awsRecipe(ctx context.Context, own *awshttp.BuildableClient) (config aws.Config, handle *shim.Handle, err error) {
	config, err = awsconfig.LoadDefaultConfig(ctx, awsconfig.WithHTTPClient(own))
	if err == nil {
		loaded := config.HTTPClient.(*awshttp.BuildableClient) // It has the CA bundle by now.
		client := loaded.Freeze().(*http.Client)               // It has the SDK's rules for redirects.
		client.Transport, handle = shim.From(loaded.GetTransport(), func(t *evenkeel.Transport) {
			t.Resolver = net.DefaultResolver // This balances, through the SDK's dialer.
			if limit, ok := loaded.GetReadTimeout(); ok {
				t.ResponseHeaderTimeout, t.BodyIdleTimeout = cmp.Or(t.ResponseHeaderTimeout, limit), limit
			}
		})
		config.HTTPClient = client
	}
	return config, handle, err
}
