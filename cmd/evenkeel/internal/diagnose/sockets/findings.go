package sockets

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

const (
	// churnAlways sockets in TIME_WAIT, which lasts a minute on Linux, are 17
	// closes a second.
	churnAlways = 1000
	// Fewer are churn if there are churnRatio for each established socket.
	// churnMin leaves out a health check that connects every second.
	churnMin, churnRatio = 100, 10

	// leakMin sockets that stay in CLOSE_WAIT for leakWait are a leak. A
	// program that is reading them closes each within milliseconds. The same
	// figures serve for sockets that stay unaccepted.
	leakMin  = 10
	leakWait = time.Second
)

func findings(r *Report) []diagnose.Finding {
	all := []diagnose.Finding{}
	churning := make(map[netip.AddrPort]bool) // On loopback both ends are in the table.
	for _, p := range r.Peers {
		add := func(id, evidence, advice string) {
			if !p.ours {
				evidence += fmt.Sprintf(" No process is connected there now, and the kernel does not record who was: it may not have been process %d.", r.PID)
			}
			all = append(all, diagnose.Finding{ID: id, Peer: p.Addr.String(), Evidence: evidence, Advice: advice})
		}
		if c := p.worst(func(c *client) int { return c.churn() }); c.churn() > 0 && !churning[p.Addr] {
			churning[p.Addr] = true
			add("connection-churn", churnEvidence(p, c), churnAdvice[p.Direction])
		}
		// Linux tries the even ports first, so past half the range every
		// connect scans them all in vain.
		if c, size := p.worst(func(c *client) int { return c.ports }), r.PortRange.size(); 2*c.ports >= size {
			add("port-exhaustion", fmt.Sprintf("Connections from %s to %s hold %d of the %d local ports (%d%%).",
				c.addr, p.Addr, c.ports, size, 100*c.ports/size), portsAdvice)
		}
		if p.leaks() {
			add("close-wait-leak", fmt.Sprintf("%d %s connections to %s were closed by the other end, and %v later the program here still had them open (CLOSE_WAIT).",
				p.stuck, p.Direction, p.Addr, leakWait), leakAdvice[p.Direction])
		}
		if p.failsToAccept() {
			add("not-accepting", fmt.Sprintf("%d connections to %s were waiting to be accepted, and %v later they still were.",
				p.unaccepted, p.Addr, leakWait), acceptAdvice)
		}
	}
	return all
}

func (p *Peer) leaks() bool { return p.stuck >= leakMin }

func (p *Peer) failsToAccept() bool { return p.unaccepted >= leakMin }

// worst returns the client with the highest score. Clients are judged singly,
// since a server with many has many in TIME_WAIT when all is well.
func (p *Peer) worst(score func(*client) int) *client {
	return slices.MaxFunc(slices.Collect(maps.Values(p.clients)), func(a, b *client) int {
		return cmp.Or(cmp.Compare(score(a), score(b)), b.addr.Compare(a.addr))
	})
}

// churn returns the sockets in TIME_WAIT if they are too many, and else zero.
func (c *client) churn() int {
	if c.timeWait >= churnAlways || c.timeWait >= max(churnMin, churnRatio*c.established) {
		return c.timeWait
	}
	return 0
}

func churnEvidence(p *Peer, c *client) string {
	return fmt.Sprintf("%d connections from %s to %s were closed in the last minute (TIME_WAIT), and %d are established.",
		c.timeWait, c.addr, p.Addr, c.established)
}

var churnAdvice = map[string]string{
	outbound: "Requests are paying for new connections. Share one client, and use evenkeel.Transport, which sizes its own pool. " +
		"With net/http, raise MaxIdleConnsPerHost (2 by default) to the peak of concurrent requests, " +
		"read each response body to its end, and look for short timeouts: each one closes an HTTP/1.1 connection.",
	inbound: "The server on this host closed them. Either its keep-alive is off or brief, which evenkeel probe will show, " +
		"or the client sends Connection: close, as net/http does with DisableKeepAlives or Request.Close.",
}

const portsAdvice = "Connecting slows down past half the range, and at its end fails with \"cannot assign requested address\". " +
	"Reuse connections, and cap them with MaxConnsPerHost. " +
	"To buy time, widen net.ipv4.ip_local_port_range or set net.ipv4.tcp_tw_reuse=1."

const acceptAdvice = "The server listens, but does not take new connections, or takes them too slowly. See whether it is stopped, " +
	"out of descriptors (ulimit -n), or at its own limit on connections or workers. To see the queue (Recv-Q) and the program: ss -ltnp"

var leakAdvice = map[string]string{
	outbound: "Each holds a descriptor until the program closes it. In Go, close every response body on every path, " +
		"error statuses included. To see the program: ss -tnp state close-wait",
	inbound: "The server is not closing connections whose clients have left. Look for handlers that are stuck or ignore " +
		"the request's context, and for hijacked connections never closed. To see the program: ss -tnp state close-wait",
}
