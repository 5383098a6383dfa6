package interop

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

// startGRPC starts a server whose every method repeats a number, after as many
// milliseconds as the number is below zero. It has grpc-go's default PING
// policy, which hangs up at the third PING too many.
func startGRPC(t *testing.T, site peer.Site, options ...grpc.ServerOption) (*evenkeel.Transport, string) {
	var seen sync.Map
	cert, l := peer.NewCert(t, site.Addr), site.Listen(t)
	s := grpc.NewServer(append(options, grpc.Creds(credentials.NewServerTLSFromCert(&cert.Pair)),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			var n wrapperspb.Int64Value
			if err := stream.RecvMsg(&n); err != nil {
				return err
			}
			if _, twice := seen.LoadOrStore(n.Value, true); twice {
				t.Errorf("call %d was processed twice", n.Value)
			}
			time.Sleep(time.Duration(-n.Value) * time.Millisecond)
			return stream.SendMsg(&n)
		}))...)
	go func() { _ = s.Serve(l) }()
	t.Cleanup(s.Stop)
	return newTransport(t, site, cert), "https://" + l.Addr().String() + "/test.Echo/Echo"
}

func call(ctx context.Context, transport http.RoundTripper, url string, n int64) error {
	message, err := proto.Marshal(wrapperspb.Int64(n))
	if err != nil {
		return err
	}
	sent := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	// As in gRPC clients, the body has no length and cannot be rewound.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, io.NopCloser(bytes.NewReader(sent)))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	if err == nil && (resp.Trailer.Get("Grpc-Status") != "0" || !bytes.Equal(got, sent)) {
		err = fmt.Errorf("got %x with head %v and trailer %v", got, resp.Header, resp.Trailer)
	}
	return err
}

func TestNoGRPCCallIsLostOrNudged(t *testing.T) {
	for name, c := range map[string]struct {
		option grpc.ServerOption
		goAway bool
	}{
		"defaults":   {grpc.EmptyServerOption{}, false},
		"4 streams":  {grpc.MaxConcurrentStreams(4), false},
		"brief conn": {grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 200 * time.Millisecond}), true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onBothPaths(t, func(t *testing.T, site peer.Site, lossy bool) {
				transport, url := startGRPC(t, site, c.option)
				stats := load(t, transport, 1000, func(s evenkeel.OriginStats) bool {
					return (!lossy || s.Loss > 0.005) && (!c.goAway || s.Closes["goaway"] > 0)
				}, func(ctx context.Context, id int64) error { return call(ctx, transport, url, id) })
				if stats.Nudges > 0 {
					t.Errorf("%d nudges", stats.Nudges)
				}
			})
		})
	}
}

// Silence makes the transport probe with PINGs, which this server punishes.
func TestSlowGRPCCallOutlivesThePingPolicy(t *testing.T) {
	t.Parallel()
	onBothPaths(t, func(t *testing.T, site peer.Site, _ bool) {
		t.Parallel()
		transport, url := startGRPC(t, site)
		for _, n := range []int64{1, 2, 3, -5000} {
			if err := call(t.Context(), transport, url, n); err != nil {
				t.Errorf("call %d: %v", n, err)
			}
		}
	})
}
