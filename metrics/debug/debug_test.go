package debug

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/html"

	"evenkeel.example/evenkeel"
	"evenkeel.example/evenkeel/metrics"
	"evenkeel.example/evenkeel/metrics/internal/metricstest"
)

type origin = evenkeel.OriginStats

func get(t *testing.T, h http.Handler, target string) string {
	t.Helper()
	w := httptest.NewRecorder()
	synctest.Test(t, func(*testing.T) { h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil)) })
	if w.Code != http.StatusOK {
		t.Fatalf("status %d: %s", w.Code, w.Body)
	}
	return w.Body.String()
}

// changing reports before at the first reading and now at the second.
func changing(before, now origin) metrics.Source {
	before.Origin, now.Origin = "http://a:80", "http://a:80"
	return metricstest.Func(func() evenkeel.Stats {
		defer func() { before = now }()
		return metricstest.Of(before).Stats()
	})
}

func TestTroubles(t *testing.T) {
	old := origin{Requests: 1e6, Dials: 9e5, DialErrors: 1e5, Retries: 1e5, RetriesDenied: 5, WindowStalls: 5, Queued: 1, QueueTime: time.Hour}
	for _, c := range []struct {
		before, now origin
		want        string
	}{
		{old, old, "No trouble at 1 origin<"},
		{origin{}, origin{Requests: 12345, Dials: 12, Retries: 12}, "No trouble"},
		{origin{}, origin{Requests: 12345}, "12,345 a second"},
		{old, origin{Requests: 7}, "requests: 7 a second"},
		{origin{DialErrors: 2}, origin{DialErrors: 5}, "Dials are failing: 3 "},
		{origin{}, origin{Waiting: 4}, "waiting for a connection: 4 now"},
		{origin{Queued: 1}, origin{Queued: 3, QueueTime: 4 * time.Second}, "takes 2.0 s on average"},
		{origin{}, origin{RetriesDenied: 1}, "retry budget is spent"},
		{origin{}, origin{Requests: 100, Retries: 20}, "20 retries for 100 requests"},
		{origin{}, origin{Requests: 100, Dials: 90}, "90 dials for 100 requests"},
		{origin{}, origin{Shed: 1200}, "1,200 requests were failed early"},
		{origin{}, origin{Requests: 9, Replies: map[string]uint64{"5xx": 4}, Failures: map[evenkeel.Cause]uint64{"reset": 1, evenkeel.CauseCanceled: 2}}, "5xx replies: 5 for 9 "},
		{origin{}, origin{Decisions: []evenkeel.Decision{{Topic: "lookup", Reason: "no such host"}}}, "name fails: no such host."},
		{origin{}, origin{Addresses: []evenkeel.AddressStats{{Addr: "192.0.2.1:80", Trouble: "connecting hangs"}}}, "192.0.2.1:80: connecting hangs."},
		{origin{}, origin{Trouble: "connecting hangs"}, "The server: connecting hangs."},
		{origin{}, origin{Loss: 0.03}, "loses 3.0% of packets"},
		{origin{}, origin{WindowStalls: 1}, "Uploads are waiting"},
		{origin{}, origin{Addresses: []evenkeel.AddressStats{{Addr: "192.0.2.1:80", State: "silent"}}}, "192.0.2.1:80 is silent"},
	} {
		if body := get(t, Handler(changing(c.before, c.now)), "/"); !strings.Contains(body, c.want) {
			t.Errorf("page for %+v lacks %q", c.now, c.want)
		}
	}
}

func TestTroubleComesFirstAmongManyOrigins(t *testing.T) {
	h := Handler(metricstest.Of(append(metricstest.Many(0, 5000), origin{Origin: "http://sick:80", Waiting: 1})...))
	body := get(t, h, "/")
	if sick := strings.Index(body, "sick"); sick < 0 || sick > strings.Index(body, "host0") {
		t.Error("the origin in trouble is not first")
	}
	if !strings.Contains(body, "not shown: 4901") || strings.Contains(body, "host4999") {
		t.Error("the page is not cut to 100 origins")
	}
	if body := get(t, h, "/?q=+HOST4999&refresh=3"); !strings.Contains(body, "host4999") ||
		strings.Contains(body, "sick") || !strings.Contains(body, `"refresh" content="3"`) {
		t.Error("the query was not honoured")
	}
}

func TestTextStaysTextAndNothingIsLoaded(t *testing.T) {
	const markup = `"'><script>alert(1)</script><img src=//x.example>`
	var g metrics.Group
	g.Set(markup, metricstest.Of(origin{
		Origin: markup, Proxy: markup, Closes: map[string]uint64{markup: 1},
		Addresses: []evenkeel.AddressStats{{Addr: markup, State: "ejected"}, {State: markup}},
		Decisions: []evenkeel.Decision{{Topic: markup, Choice: markup, Reason: markup}},
	}))
	body := get(t, GroupHandler(&g), `/?q="'><script>&refresh=1;url=//x.example`)
	doc, err := html.Parse(strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	shown := 0
	for n := range doc.Descendants() {
		if n.Type == html.TextNode && strings.Contains(n.Data, markup) {
			shown++
		}
		if n.Type == html.ElementNode && slices.Contains([]string{"script", "img", "link", "iframe"}, n.Data) {
			t.Errorf("the page has a <%s>", n.Data)
		}
		for _, a := range n.Attr {
			if a.Key == "src" || a.Key == "http-equiv" || a.Key == "href" && !strings.HasPrefix(a.Val, "#") {
				t.Errorf("the page has %s=%q", a.Key, a.Val)
			}
		}
	}
	if shown != 13 {
		t.Errorf("the text is shown %d times, want 13", shown)
	}
}

func TestRefusals(t *testing.T) {
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for method, want := range map[string]int{http.MethodPost: http.StatusMethodNotAllowed, http.MethodGet: http.StatusServiceUnavailable} {
		w := httptest.NewRecorder()
		synctest.Test(t, func(*testing.T) {
			Handler(metricstest.Of()).ServeHTTP(w, httptest.NewRequestWithContext(gone, method, "/", nil))
		})
		if w.Code != want {
			t.Errorf("%s: status %d, want %d", method, w.Code, want)
		}
	}
}
