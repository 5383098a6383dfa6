package status

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestRecentForgetsAfterThirtySeconds(t *testing.T) {
	var r Recent
	for second := range 60 {
		status := map[bool]int{true: 500, false: 200}[second < 20]
		r.Add(&Request{Fault: Fault{Status: status}, Ended: noon.Add(time.Duration(second) * time.Second)})
		if got := r.Sum(noon.Add(time.Duration(second) * time.Second)); second == 39 && (got.Classes != [classes]int{OK: 20, Failed: 10} || got.Faults[0].Count != 10) {
			t.Errorf("got %+v", got)
		}
	}
	if got := r.Sum(noon.Add(time.Minute)); got.Requests != 25 || got.Faults != nil {
		t.Errorf("after a minute: %+v", got)
	}
	if got := r.Sum(noon.Add(time.Hour)); got.Requests != 0 || got.Median != 0 {
		t.Errorf("after an hour: %+v", got)
	}
}

func TestTimesAreWithinAnEighth(t *testing.T) {
	for d := 300 * time.Microsecond; d < 8*time.Minute; d += d / 10 {
		var r Recent
		for i := range 100 {
			r.Add(&Request{Fault: Fault{Status: 200}, Ended: noon, Took: map[bool]time.Duration{true: d, false: 0}[i < 2]})
		}
		r.Add(&Request{Fault: Fault{Status: 101}, Ended: noon, Took: time.Hour})
		if got := r.Sum(noon); (got.P99-d).Abs() > d/8 || got.Median > 50*time.Microsecond {
			t.Errorf("%v: the median is %v and the p99 %v", d, got.Median, got.P99)
		}
	}
}

func render(v View, query string) string {
	w := httptest.NewRecorder()
	Handler(func() View { return v }, netip.AddrPort.String).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/debug"+query, nil))
	return w.Body.String()
}

func TestWhatCountsAsTrouble(t *testing.T) {
	for _, c := range []struct {
		fault     Fault
		of1000    int
		isTrouble bool
	}{
		{Fault{Status: 500}, 9, false},
		{Fault{Status: 500}, 10, true},
		{Fault{Status: 404, Reason: "no_route"}, 1000, false},
		{Fault{Status: 429, Reason: "rate_limited"}, 100, false},
		{Fault{Status: 429, Reason: "rate_limited"}, 500, true},
		{Fault{Status: 499, Reason: "caller_gone"}, 500, true},
	} {
		var r Recent
		for i := range 1000 {
			req := Request{Fault: Fault{Status: 200}, Ended: noon}
			if i < c.of1000 {
				req.Fault, req.Err = c.fault, errors.New("<script>")
			}
			r.Add(&req)
		}
		page := render(View{Routes: []Part{{Name: "a", Traffic: r.Sum(noon)}}}, "")
		if strings.Contains(page, "Trouble at 1 route") != c.isTrouble || strings.Contains(page, "&lt;script") != c.isTrouble || strings.Contains(page, "<script") {
			t.Errorf("%+v: got %s", c, page)
		}
	}
}

func TestPageStaysSmallAndShowsTheTrouble(t *testing.T) {
	view := func() (v View) {
		for i := range 10_000 {
			p := Part{Name: fmt.Sprint("service-", i)}
			if i%1000 == 999 {
				for j := range 1000 {
					p.Addresses = append(p.Addresses, Address{Name: fmt.Sprint("replica-", j)})
				}
				for j := 995; j < 1000; j++ {
					p.Addresses[j].Why = fmt.Sprint("fault-", j)
				}
			}
			v.Routes, v.Upstreams = append(v.Routes, Part{Name: p.Name}), append(v.Upstreams, p)
		}
		return v
	}
	page := render(view(), "")
	for _, want := range []string{"Trouble at 10 upstreams", "service-9999", "fault-995", "fault-999", "Not shown: 9975 more"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if len(page) > 100<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
	if page := render(view(), "?q=SERVICE-7777"); strings.Count(page, "<h3>") != 2 || !strings.Contains(page, "Trouble at 10 upstreams") {
		t.Errorf("filtered: %s", page)
	}
}
