package sockets

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

const (
	here, there = "192.0.2.1", "192.0.2.9:443"
	service     = here + ":80"
	// One inode belongs to the process asked about, and one to another.
	mine, theirs = 1, 2
)

// script builds a table, giving each socket a new port.
type script struct {
	table
	port uint16
}

func newScript() *script {
	return &script{table{sockets: map[socket]bool{}, ports: PortRange{32768, 60999}, held: map[uint64]bool{mine: true}}, 32768}
}

func (s *script) next(host string) netip.AddrPort {
	s.port++
	return netip.AddrPortFrom(netip.MustParseAddr(host), s.port)
}

func (s *script) out(n int, state string, inode uint64) *script {
	for range n {
		s.sockets[socket{s.next(here), netip.MustParseAddrPort(there), state, inode}] = true
	}
	return s
}

func (s *script) in(n int, from, state string, listener uint64) *script {
	s.sockets[socket{local: netip.MustParseAddrPort("[::]:80"), state: listen, inode: listener}] = true
	inode := listener
	if state == timeWait {
		inode = 0
	}
	for range n {
		s.sockets[socket{netip.MustParseAddrPort(service), s.next(from), state, inode}] = true
	}
	return s
}

// queued adds inbound sockets that have not been accepted.
func (s *script) queued(n int, state string, listener uint64) *script {
	s.in(0, "", state, listener)
	for range n {
		s.sockets[socket{netip.MustParseAddrPort(service), s.next("198.51.100.1"), state, 0}] = true
	}
	return s
}

func (s *script) with(change func(*table)) *script {
	change(&s.table)
	return s
}

func ids(r *Report) (all []string) {
	for _, f := range r.Findings {
		all = append(all, f.ID+" "+f.Peer)
	}
	return all
}

func TestFindings(t *testing.T) {
	churn, ports, leak := "connection-churn "+there, "port-exhaustion "+there, "close-wait-leak "+there
	byPID := func(t *table) { t.pid = 7 }
	fewPorts := func(t *table) { t.ports.Last = t.ports.First + 199 }
	stopped := func(t *table) { maps.DeleteFunc(t.sockets, func(s socket, _ bool) bool { return s.state == listen }) }
	public := newScript()
	for i := range 200 {
		public.in(20, fmt.Sprint("198.51.100.", i), timeWait, mine)
	}
	for name, c := range map[string]struct {
		*script
		want []string
	}{
		"empty":                   {newScript(), nil},
		"a health check":          {newScript().out(99, timeWait, 0), nil},
		"a big pool turning over": {newScript().out(999, timeWait, 0).out(100, established, mine), nil},
		"a thousand":              {newScript().out(1000, timeWait, 0).out(500, established, mine), []string{churn}},
		"many against few":        {newScript().out(100, timeWait, 0).out(2, established, mine), []string{churn}},
		"a server, many clients":  {public, nil},
		"a server, one client":    {newScript().in(300, "198.51.100.1", timeWait, mine), []string{"connection-churn " + service}},
		"a server that stopped":   {newScript().in(300, "198.51.100.1", timeWait, mine).with(stopped), []string{"connection-churn " + service}},
		"under half the ports":    {newScript().out(99, established, mine).with(fewPorts), nil},
		"half the ports":          {newScript().out(100, established, mine).with(fewPorts), []string{ports}},
		"inbound takes no ports":  {newScript().in(150, "198.51.100.1", established, mine).with(fewPorts), nil},
		"a few in CLOSE_WAIT":     {newScript().out(9, closeWait, mine), nil},
		"a leak":                  {newScript().out(10, closeWait, mine), []string{leak}},
		"a server's leak": {newScript().in(5, "198.51.100.1", closeWait, mine).in(5, "198.51.100.2", closeWait, mine),
			[]string{"close-wait-leak " + service}},
		"a short queue":                  {newScript().queued(9, closeWait, mine), nil},
		"never accepted":                 {newScript().queued(6, closeWait, mine).queued(6, established, mine), []string{"not-accepting " + service}},
		"a queue adds nothing to a leak": {newScript().queued(9, closeWait, mine).in(9, "198.51.100.1", closeWait, mine), nil},
		"a leak and a queue": {newScript().queued(10, closeWait, mine).in(10, "198.51.100.1", closeWait, mine),
			[]string{"close-wait-leak " + service, "not-accepting " + service}},
		"pid: its queue":        {newScript().queued(30, closeWait, mine).with(byPID), []string{"not-accepting " + service}},
		"pid: another's queue":  {newScript().queued(30, closeWait, theirs).with(byPID), nil},
		"pid: its churn":        {newScript().out(200, timeWait, 0).out(1, established, mine).with(byPID), []string{churn}},
		"pid: nobody's churn":   {newScript().out(200, timeWait, 0).with(byPID), []string{churn}},
		"pid: another's churn":  {newScript().out(200, timeWait, 0).out(1, established, theirs).with(byPID), nil},
		"pid: another's server": {newScript().in(200, "198.51.100.1", timeWait, theirs).with(byPID), nil},
		"pid: another's leak":   {newScript().out(50, closeWait, theirs).out(1, established, mine).with(byPID), nil},
		"pid: ports are everyone's": {newScript().out(150, established, theirs).out(1, established, mine).with(byPID).with(fewPorts),
			[]string{ports}},
	} {
		r := analyse(c.table, c.sockets)
		if got := ids(r); !slices.Equal(got, c.want) {
			t.Errorf("%s: found %q, want %q", name, got, c.want)
		}
		for _, f := range r.Findings {
			if !strings.Contains(f.Evidence, f.Peer) || f.Advice == "" {
				t.Errorf("%s: incomplete: %+v", name, f)
			}
			if doubted := strings.Contains(f.Evidence, "may not have been"); doubted != (name == "pid: nobody's churn") {
				t.Errorf("%s: %s", name, f.Evidence)
			}
		}
	}
}

func TestPeersOfTheProcessComeFirst(t *testing.T) {
	s := newScript().out(50, timeWait, 0).in(1, "198.51.100.1", established, mine).with(func(t *table) { t.pid = 7 })
	var page diagnose.Page
	analyse(s.table, nil).Print(&page)
	if own, doubtful, _ := strings.Cut(page.String(), "Closed, by"); !strings.Contains(own, service) || !strings.Contains(doubtful, there) {
		t.Error(page.String())
	}
}

func TestSocketsThatPassThroughAreNoFinding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript()
		r, err := inspect(t.Context(), func() (table, error) {
			s.sockets = map[socket]bool{}
			return s.out(50, closeWait, mine).queued(50, established, mine).table, nil
		})
		if err != nil || len(r.Findings) > 0 {
			t.Errorf("got %+v, %v", r, err)
		}
	})
}

func TestJSONKeys(t *testing.T) {
	s := newScript().out(2, timeWait, 0).in(1, "198.51.100.1", established, mine)
	var got strings.Builder
	if err := diagnose.Write(&got, analyse(s.table, nil), true); err != nil {
		t.Fatal(err)
	}
	const want = `{"port_range":{"first":32768,"last":60999},"peers":[` +
		`{"peer":"192.0.2.9:443","direction":"outbound","total":2,"states":{"time_wait":2}},` +
		`{"peer":"192.0.2.1:80","direction":"inbound","total":1,"states":{"established":1}}],"findings":[]}` + "\n"
	if got.String() != want {
		t.Errorf("got  %swant %s", &got, want)
	}
}

func TestRealLeak(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's /proc")
	}
	for _, addr := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(addr, func(t *testing.T) {
			t.Parallel()
			l, err := net.Listen("tcp", addr)
			if err != nil {
				t.Skip(err)
			}
			defer l.Close()
			for range 2 * leakMin {
				c, err := net.Dial("tcp", l.Addr().String())
				if err != nil {
					t.Fatal(err)
				}
				defer c.Close()
				accepted, err := l.Accept()
				if err != nil {
					t.Fatal(err)
				}
				accepted.Close()
				if _, err := io.ReadAll(c); err != nil {
					t.Fatal(err)
				}
			}
			r, err := Inspect(t.Context(), os.Getpid())
			if err != nil {
				t.Fatal(err)
			}
			if want := "close-wait-leak " + l.Addr().String(); !slices.Contains(ids(r), want) {
				t.Errorf("found %q, want %q", ids(r), want)
			}
		})
	}
	if _, err := Inspect(t.Context(), 1<<30); err == nil || !strings.Contains(err.Error(), "no process") {
		t.Errorf("for a process that does not exist: %v", err)
	}
}

func TestRealListenerThatNeverAccepts(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's /proc")
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	for range 2 * leakMin {
		c, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		c.Close()
	}
	r, err := Inspect(t.Context(), os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	if got, addr := ids(r), l.Addr().String(); !slices.Contains(got, "not-accepting "+addr) || slices.Contains(got, "close-wait-leak "+addr) {
		t.Errorf("found %q", got)
	}
}
