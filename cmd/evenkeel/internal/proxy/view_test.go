package proxy

import (
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

func (r *rig) adminPage(path string) string {
	r.settle()
	w := httptest.NewRecorder()
	r.adminHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return html.UnescapeString(w.Body.String())
}

func (r *rig) wantPage(texts ...string) {
	r.t.Helper()
	page := r.adminPage("/debug")
	for _, text := range texts {
		if !strings.Contains(page, text) {
			r.t.Errorf("no %q in %s", text, page[strings.Index(page, "<body>"):])
		}
	}
}

const withAdmin = "admin: 'unix:admin'\n"

func TestDebugPageNamesTheCause(t *testing.T) {
	fail := func(p *replica) { p.status.Store(500) }
	hang := func(p *replica) { p.hung.Store(true) }
	for name, c := range map[string]struct {
		url, route, upstream string
		harm                 func(*replica)
		harmed               int
		want                 []string
	}{
		"all is well": {"http://up.test", "", threeReplicas, nil, 0, []string{"No trouble", "<b>0%</b> of 400 requests", "2xx: 400", "<dd>19 ms", "10.0.0.3:80"}},
		"an upstream's breaker": {"http://up.test", "", threeReplicas + "breaker: {cooldown: 1m}", fail, 3,
			[]string{"Trouble at 1 upstream and 1 route", "Its breaker has been open for 9s", "was status 500", "503 breaker_open", "Upstream up is in trouble"}},
		"a route's breaker":    {"http://up.test", "breaker: {cooldown: 1m}", threeReplicas, fail, 3, []string{"Its breaker has been open", "503 breaker_open"}},
		"a failing replica":    {"http://up.test", "", threeReplicas, fail, 1, []string{"Trouble at 1 upstream", `<tr class="bad"><td>10.0.0.1:80`}},
		"failing replicas":     {"http://up.test", "", threeReplicas, fail, 3, []string{"<b>100%</b>", "400 requests got 500 from the upstream"}},
		"a hung replica":       {"http://up.test", "", threeReplicas, hang, 1, []string{"10.0.0.1:80 seems to hang"}},
		"a hung only address":  {"http://10.0.0.1", "", "", hang, 1, []string{"10.0.0.1:80 seems to hang", "none of its last 10 requests"}},
		"a refused connection": {"http://10.0.0.1", "", "", func(p *replica) { p.closed.Store(true) }, 1, []string{"10.0.0.1:80 cannot be reached", "502 connect_failed"}},
		"an auth service": {"http://10.0.0.2", "auth: {url: 'http://10.0.0.1'}", "", fail, 1,
			[]string{"Trouble at 1 route", "503 auth_unavailable", "at 10.0.0.1:80: status 500"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, replicas := startFleet(t, withAdmin+simple(c.url, c.route, c.upstream))
				for i := range c.harmed {
					c.harm(&replicas[i])
				}
				ctx, cancel := context.WithCancel(t.Context())
				var callers sync.WaitGroup
				for range 10 {
					callers.Go(func() {
						for range 40 {
							if res, err := r.h1.Do(r.request("GET", "/", nil).WithContext(ctx)); err == nil {
								res.Body.Close()
							}
							time.Sleep(150 * time.Millisecond)
						}
					})
				}
				time.Sleep(9 * time.Second)
				r.wantPage(c.want...)
				cancel()
				callers.Wait()
			})
		})
	}
}

func TestUnhealthyAddressStaysListed(t *testing.T) {
	t.Parallel()
	well, dead := backend(t, says("")).Listener.Addr().String(), deadAddr(t)
	r := start(t, "admin: 'localhost:0'\n"+simple("http://up.test", "", fmt.Sprintf("addresses: [%q, %q], health: {path: /, timeout: 1m}", well, dead)))
	eventually(t, "the checks have run", func() bool {
		healthy, _ := r.plan.Load().upstreams["up"].Health()
		return healthy > 0
	})
	r.get("/").want(t, 200, "")
	r.wantPage("Trouble at 1 upstream<", dead+" fails its health check: dial tcp", well)
	r.wantLines("address="+dead, 1)
}

func TestFailedReloadIsShownUntilOneWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		yaml := withAdmin + simple("http://up.test", "", "")
		r := startInMemory(t, yaml, says(""))
		r.get("/")
		_ = r.Reload(func() (*config.Config, error) { return nil, errors.New("a typing error") })
		r.wantPage("needs attention", "an older config is in force: a typing error")
		r.mustReload(yaml)
		r.wantPage("No trouble", "of 1 request failed")
	})
}

func TestScrapeIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := func(from, to int) string {
			var routes, upstreams strings.Builder
			for i := from; i < to; i++ {
				fmt.Fprintf(&routes, "{path: /%d, upstream: u%[1]d, breaker: {}},", i)
				fmt.Fprintf(&upstreams, "u%d: {url: 'http://10.0.0.1'},", i)
			}
			return fmt.Sprintf("%slisteners: [{address: 0, routes: [%s]}]\nupstreams: {%s}", withAdmin, &routes, &upstreams)
		}
		r := startInMemory(t, fleet(0, 300), says(""))
		for i := range 300 {
			r.get(fmt.Sprint("/", i))
		}
		scrape := r.adminPage("/metrics")
		for text, want := range map[string]int{
			"\nevenkeel_proxy_requests_total{": 251, `reason="",route="(other)"} 50`: 1,
			"\nevenkeel_client_requests_total{": 251, `evenkeel_client_requests_total{origin="other",proxy="",transport="(other)"} 50`: 1,
			"\nevenkeel_proxy_upstream_pending{": 251, "\nevenkeel_proxy_route_breaker_open{": 250,
		} {
			if got := strings.Count(scrape, text); got != want {
				t.Errorf("%d of %q, want %d", got, text, want)
			}
		}
		r.mustReload(fleet(1, 300))
		r.get("/299")
		synctest.Wait()
		if scrape := r.adminPage("/metrics"); strings.Contains(scrape, `"u0"`) || !strings.Contains(scrape, `reason="",route="u299"} 1`) {
			t.Error("a route that was removed did not give up its place")
		}
	})
}
