package proxy

import (
	"net/http"
	"net/netip"
	"slices"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
)

func TestClientIsTheLastHopThatIsNotTrusted(t *testing.T) {
	l := new(listener)
	l.trusted.Networks = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	for _, c := range []struct {
		peer      string
		forwarded []string
		want      string
	}{
		{"192.0.2.1", []string{"198.51.100.7"}, "192.0.2.1"},
		{"10.0.0.1", nil, "10.0.0.1"},
		{"10.0.0.1", []string{"203.0.113.9, 198.51.100.7", "10.0.0.2"}, "198.51.100.7"},
		{"10.0.0.1", []string{"[2001:db8::1]:443"}, "2001:db8::1"},
		{"10.0.0.1", []string{"198.51.100.7, unknown"}, "10.0.0.1"},
	} {
		q := request{
			r:        &inbound.Request{Header: http.Header{"X-Forwarded-For": c.forwarded}},
			conn:     &inbound.Conn{Peer: netip.MustParseAddr(c.peer), PeerText: []string{c.peer}},
			listener: l,
		}
		if got := q.findClient(); got != c.want {
			t.Errorf("from %s with %q: got %s, want %s", c.peer, c.forwarded, got, c.want)
		}
	}
}

// heads is a stream that notes the status of each head.
type heads struct {
	sink
	statuses []int
}

func (h *heads) Interim(status int, _ http.Header) { h.statuses = append(h.statuses, status) }
func (h *heads) Reply(r inbound.Reply)             { h.statuses = append(h.statuses, r.Status) }

func TestCallerGetsOneContinueAndNothingAfterTheFinalHead(t *testing.T) {
	stream := new(heads)
	w := replier{stream: stream, request: &request{r: &inbound.Request{Major: 1, Minor: 1}, listener: new(listener)}}
	for _, status := range []int{100, 103, 100, 103, 200, 103} {
		if status == http.StatusOK {
			w.writeHead(inbound.Reply{Status: status})
		} else if err := w.interim(status, nil); err != nil {
			t.Fatal(err)
		}
	}
	if want := []int{100, 103, 103, 200}; !slices.Equal(stream.statuses, want) {
		t.Errorf("got %v, want %v", stream.statuses, want)
	}
}
