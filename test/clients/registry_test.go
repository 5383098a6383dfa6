package clients

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// startRegistry returns a tag in an empty registry, behind a function that may
// interfere with each request.
func startRegistry(t *testing.T, w world, interfere http.HandlerFunc) (name.Tag, []remote.Option) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	s := w.serve(t, func(rw http.ResponseWriter, r *http.Request) {
		interfere(rw, r)
		store.ServeHTTP(rw, r)
	})
	return must(name.NewTag(s.Listener.Addr().String() + "/app:latest")), []remote.Option{
		remote.WithTransport(w.transport(t)), remote.WithContext(t.Context()),
		remote.WithRetryBackoff(remote.Backoff{Steps: 3, Duration: time.Millisecond}),
	}
}

func TestRegistryPushAndPull(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		tag, options := startRegistry(t, w, func(http.ResponseWriter, *http.Request) {})
		_, err := remote.Image(tag, options...)
		if refusal, ok := errors.AsType[*transport.Error](err); !ok || refusal.StatusCode != http.StatusNotFound {
			t.Errorf("a missing image gave %v", err)
		}
		image := must(random.Image(40_000, 4))
		check(t, remote.Write(tag, image, options...))
		pulled, err := remote.Image(tag, options...)
		check(t, err)
		check(t, validate.Image(pulled))
		if must(pulled.Digest()) != must(image.Digest()) {
			t.Error("another image came back")
		}
	})
}

func TestRegistryPushesAgainAfterAHangUp(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		var patches atomic.Int64
		tag, options := startRegistry(t, w, func(_ http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPatch && patches.Add(1) == 1 {
				_, _ = io.Copy(io.Discard, r.Body)
				abort()
			}
		})
		check(t, remote.WriteLayer(tag.Context(), must(random.Layer(200_000, "")), options...))
		if n := patches.Load(); n != 2 {
			t.Errorf("the layer was sent %d times", n)
		}
	}, 1)
}

// Clients of registries resume a download only after this very error.
func TestRegistryDownloadCutShortIsABareUnexpectedEOF(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		half, arrived := context.WithCancel(t.Context())
		defer arrived()
		tag, options := startRegistry(t, w, func(rw http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/blobs/") {
				rw.Header().Set("Content-Length", "1000")
				_, _ = rw.Write(make([]byte, 500))
				flush(rw)
				<-half.Done()
				hangUp(r)
			}
		})
		layer := must(remote.Layer(tag.Context().Digest("sha256:"+strings.Repeat("0", 64)), options...))
		body, err := layer.Compressed()
		check(t, err)
		defer body.Close()
		_, err = io.CopyN(io.Discard, body, 500)
		check(t, err)
		arrived()
		if n, err := io.Copy(io.Discard, body); n != 0 || err != io.ErrUnexpectedEOF {
			t.Errorf("got %d bytes more and %#v", n, err)
		}
	})
}
