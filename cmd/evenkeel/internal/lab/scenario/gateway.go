package scenario

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/sidecar"
)

const (
	gatewayRTT   = 20 * time.Millisecond
	gatewayBurst = 100
	gatewayPause = 200 * time.Millisecond
)

var (
	laterP99  = lab.Figure{Key: "later_p99_ms", Title: "p99 after burst 1", Unit: lab.Millis}
	dialsEach = lab.Figure{Key: "later_dials_share", Title: "new connections ÷ requests", Unit: lab.Share}
	timeWaits = lab.Figure{Key: "time_wait", Title: "TIME_WAIT", Unit: lab.Count}
)

// Here a contender's client is the gateway's.
var (
	reverseDefault  = lab.Contender{Name: lab.Default.Name, Title: "ReverseProxy, default", Client: load.Default}
	reverseTuned    = lab.Contender{Name: lab.Tuned.Name, Title: "ReverseProxy, tuned", Client: load.Tuned}
	reverseEvenkeel = lab.Contender{Name: "transport", Title: "ReverseProxy on Evenkeel", Client: load.Evenkeel}
	wholeProxy      = lab.Contender{Name: lab.Evenkeel.Name, Title: "evenkeel proxy"}
)

func gateway() lab.Scenario {
	return lab.Scenario{
		Name: "gateway", Summary: "bursts of 100 through a gateway that calls a distant auth service and backend for each", UsesLink: true,
		Contenders: []lab.Contender{reverseDefault, reverseTuned, reverseEvenkeel, wholeProxy},
		Columns:    []lab.Figure{laterP99, dialsEach, lab.Dials, timeWaits, lab.Errors},
		Run:        runGateway,
		Judge: func(r *lab.Result) []lab.Check {
			return []lab.Check{
				lab.AtMost("Evenkeel's new connections after the first burst, against requests", ofEvenkeel(r, dialsEach), 0.01, lab.Share),
				noErrors(r),
			}
		},
	}
}

func runGateway(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	rtt, think := s.RTT.Or(gatewayRTT), s.Think.Or(0)
	if err := s.Distance(rtt, 0); err != nil {
		return nil, err
	}
	place := s.ThreeTiers()
	behavior := server.Behavior{ReplyBytes: lab.ReplyBytes, ThinkMin: think, ThinkMax: think}
	backend, err := s.Origin(server.Listen{}, behavior)
	if err != nil {
		return nil, err
	}
	// Closing a TLS connection leaves nothing in TIME_WAIT: the peer's own
	// close_notify comes to a closed socket, which resets. So one service is cleartext.
	auth, err := s.Origin(server.Listen{Cleartext: true}, behavior)
	if err != nil {
		return nil, err
	}
	front, err := startGateway(s, c, place, auth.URLs()[0], backend.URLs()[0])
	if err != nil {
		return nil, err
	}
	c.Client = load.Pooled
	t, err := s.Drive(c, load.Plan{
		URLs: slices.Repeat([]string{front}, gatewayBurst), Want: load.Want{Protocol: 1, Bytes: lab.ReplyBytes},
		Waves: max(2, int(s.Duration.Or(5*time.Second)/(gatewayPause+2*(rtt+think)))), Pause: gatewayPause, Deadline: s.Deadline.Or(longDeadline),
	})
	if err != nil {
		return nil, err
	}
	t.Work += fmt.Sprintf(" Both services are at an RTT of %v.", rtt)
	later := t.Outcome.Samples[gatewayBurst:]
	t.Set(laterP99, lab.InMillis(later.Quantiles(t.Plan.Deadline, 0.99)[0]))
	var dials, early int64
	for _, log := range t.Logs[:2] {
		dials, early = dials+log.Last().Accepted, early+log.At(later[0].Due()).Accepted
	}
	t.Set(lab.Dials, float64(dials))
	t.Set(dialsEach, float64(dials-early)/float64(len(later)))
	if n, err := countTimeWait(place, slices.Concat(backend.Addrs, auth.Addrs)); err == nil {
		t.Set(timeWaits, float64(n))
	}
	return t, nil
}

// startGateway returns the URL of the contender's gateway.
func startGateway(s *lab.Stage, c lab.Contender, at child.Place, auth, backend string) (string, error) {
	if c.Name == wholeProxy.Name {
		_, front, err := sidecar.Start(s, at, sidecar.Setup{To: backend, Auth: auth})
		return front, err
	}
	srv, err := lab.StartTier(s, reverseProxy, at, server.Listen{Cleartext: true}, reverseConfig{c.Client, s.Identity.Certificate, auth, backend})
	if err != nil {
		return "", err
	}
	return srv.URLs()[0], nil
}

// countTimeWait counts a place's closed sockets to the peers' ports. It works on Linux.
func countTimeWait(at child.Place, peers []netip.AddrPort) (n int, err error) {
	count := func() error {
		const timeWait = 6
		proc, err := procfs.NewFS("/proc/thread-self")
		if err != nil {
			return err
		}
		table, err := proc.NetTCP() //nolint:staticcheck // It is quick enough for a single reading.
		for _, row := range table {
			if row.St == timeWait && slices.ContainsFunc(peers, func(p netip.AddrPort) bool { return uint64(p.Port()) == row.RemPort }) {
				n++
			}
		}
		return err
	}
	if at.Enter == nil {
		err = count()
	} else {
		err = at.Enter(count)
	}
	return n, err
}

type reverseConfig struct {
	Client        load.Client
	Trust         []byte
	Auth, Backend string
}

// reverseProxy is the usual gateway in Go: an auth call, then httputil's proxy.
var reverseProxy = server.NewTier("gateway", func(c reverseConfig, site *server.Site) error {
	backend, err := url.Parse(c.Backend)
	if err != nil {
		return err
	}
	authRequest, err := http.NewRequest(http.MethodGet, c.Auth, nil)
	if err != nil {
		return err
	}
	transport := c.Client.Transport(load.Setup{Trust: c.Trust})
	proxy := &httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(backend)
		r.SetXForwarded()
	}}
	site.Server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authReply, err := transport.RoundTrip(authRequest.WithContext(r.Context()))
		if err == nil {
			_, err = io.Copy(io.Discard, authReply.Body)
			authReply.Body.Close()
		}
		if err != nil || authReply.StatusCode != http.StatusOK {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(w, r)
	})
	return nil
})
