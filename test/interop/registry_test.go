package interop

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/link"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

// uploadLink is that of the lab's upload scenario.
var uploadLink = link.Config{Delay: 20 * time.Millisecond, Rate: 300e6, Congestion: "cubic"}

// newLayer returns random bytes as a layer that is already compressed and
// hashed, so that a push is all transfer.
func newLayer(t testing.TB, registry *peer.Server, size int) (v1.Layer, name.Digest, []byte) {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	layer := static.NewLayer(content, types.DockerLayer)
	digest, err := layer.Digest()
	if err != nil {
		t.Fatal(err)
	}
	ref, err := name.NewDigest(registry.Addr + "/test@" + digest.String())
	if err != nil {
		t.Fatal(err)
	}
	return layer, ref, content
}

// through makes one try only, so that the library's retries hide no failure.
func through(t testing.TB, transport http.RoundTripper) []remote.Option {
	return []remote.Option{remote.WithTransport(transport), remote.WithContext(t.Context()), remote.WithRetryBackoff(remote.Backoff{Steps: 1})}
}

func TestPushAndPullALayer(t *testing.T) {
	t.Parallel()
	site := peer.Across(t, uploadLink)
	registry := peer.Registry(t, site)
	options := through(t, newTransport(t, site, registry.Cert))
	layer, ref, content := newLayer(t, registry, 4<<20)
	if err := remote.WriteLayer(ref.Context(), layer, options...); err != nil {
		t.Fatal(err)
	}
	pulled, err := remote.Layer(ref, options...)
	if err != nil {
		t.Fatal(err)
	}
	body, err := pulled.Compressed()
	if err != nil {
		t.Fatal(err)
	}
	defer body.Close()
	if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, content) {
		t.Errorf("pulled %d bytes that differ from those pushed: %v", len(got), err)
	}
}

// BenchmarkPush pushes 200 MB with a new client, at 300 Mbit/s and an RTT of
// 40 ms. Run it with -benchtime 1x.
func BenchmarkPush(b *testing.B) {
	const size = 200e6
	for _, client := range []string{"evenkeel", "stock"} {
		b.Run(client, func(b *testing.B) {
			site := peer.Across(b, uploadLink)
			registry := peer.Registry(b, site)
			for b.Loop() {
				b.StopTimer()
				var transport http.RoundTripper = newTransport(b, site, registry.Cert)
				if client == "stock" {
					stock := http.DefaultTransport.(*http.Transport).Clone()
					stock.TLSClientConfig, stock.DialContext, stock.Proxy = registry.Cert.Trust(), site.Dial, nil
					b.Cleanup(stock.CloseIdleConnections)
					transport = stock
				}
				layer, ref, _ := newLayer(b, registry, size)
				b.StartTimer()
				if err := remote.WriteLayer(ref.Context(), layer, through(b, transport)...); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(size*8/1e6*float64(b.N)/b.Elapsed().Seconds(), "Mbit/s")
		})
	}
}
