package proxy

import (
	"io"
	"net/http"
	"slices"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
)

// sink is a caller that takes everything.
type sink struct{ inbound.Stream }

func (sink) Write([]byte) error { return nil }
func (sink) Flush() error       { return nil }

// pieces is a body that comes in pieces of given sizes, and notes the room that each finds.
type pieces struct{ sizes, rooms []int }

func (b *pieces) Read(p []byte) (int, error) {
	if len(b.rooms) == len(b.sizes) {
		return 0, io.EOF
	}
	b.rooms = append(b.rooms, len(p))
	return min(len(p), b.sizes[len(b.rooms)-1]), nil
}

func TestStreamGivesUpItsLargeBufferAfterABurst(t *testing.T) {
	t.Parallel()
	const burst, event = 1 << 20, 100
	body := &pieces{sizes: []int{burst, burst, burst, burst, 20 << 10, event, event}}
	x := &exchange{stream: sink{}}
	if readErr, writeErr := x.copyBody(&http.Response{ContentLength: -1, Body: io.NopCloser(body)}); readErr != nil || writeErr != nil {
		t.Fatal(readErr, writeErr)
	}
	if want := []int{smallBuffer, 16 << 10, 64 << 10, largeBuffer, largeBuffer, largeBuffer, smallBuffer}; !slices.Equal(body.rooms, want) {
		t.Errorf("got buffers of %v, want %v", body.rooms, want)
	}
}
