package sockets

import (
	"cmp"
	"net/netip"
	"slices"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/diagnose"
)

// Report is what the command prints. Its JSON keys never change.
type Report struct {
	PID       int       `json:"pid,omitempty"`
	PortRange PortRange `json:"port_range"`
	// Peers has those with the most sockets first, but the process's own
	// before any that may not be.
	Peers    []*Peer            `json:"peers"`
	Findings []diagnose.Finding `json:"findings"`
}

// PortRange includes both its ends.
type PortRange struct {
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
}

func (r PortRange) size() int { return int(r.Last) - int(r.First) + 1 }

// These are the values of Peer.Direction.
const (
	outbound = "outbound"
	inbound  = "inbound"
)

// Peer counts the sockets that lead to one server address.
type Peer struct {
	// Addr is the end that was dialled: for inbound sockets, our own.
	Addr      netip.AddrPort `json:"peer"`
	Direction string         `json:"direction"`
	Total     int            `json:"total"`
	States    map[string]int `json:"states"`

	// clients counts by the host that dialled.
	clients map[netip.Addr]*client
	// stuck counts sockets that a process held in CLOSE_WAIT in both readings.
	stuck int
	// unaccepted counts sockets that were in the listener's queue in both readings.
	unaccepted int
	// ours and others say whether the process asked about, or another one,
	// holds a socket or the listener.
	ours, others bool
}

type client struct {
	addr                  netip.Addr
	established, timeWait int
	// ports counts outbound ports in use by any process.
	ports int
}

// analyse groups t's sockets. Those in earlier were there in a previous reading.
func analyse(t table, earlier map[socket]bool) *Report {
	type key struct {
		addr      netip.AddrPort
		direction string
	}
	listeners := listenersOf(t)
	peers := make(map[key]*Peer)
	for s := range t.sockets {
		if s.state == listen {
			continue
		}
		k, from := key{s.remote, outbound}, s.local.Addr()
		ourListener, accepted := listeners.find(s.local)
		if accepted {
			k, from = key{s.local, inbound}, s.remote.Addr()
		}
		p := peers[k]
		if p == nil {
			p = &Peer{Addr: k.addr, Direction: k.direction, States: make(map[string]int), clients: make(map[netip.Addr]*client)}
			peers[k] = p
		}
		if p.clients[from] == nil {
			p.clients[from] = &client{addr: from}
		}
		if !accepted && t.ports.First <= s.local.Port() && s.local.Port() <= t.ports.Last {
			p.clients[from].ports++
		}
		foreign := t.pid != 0 && s.inode != 0 && !t.held[s.inode]
		p.ours = p.ours || t.pid == 0 || t.held[s.inode] || ourListener
		p.others = p.others || foreign || accepted
		if !foreign {
			p.count(s, p.clients[from], earlier[s])
		}
	}

	r := &Report{PID: t.pid, PortRange: t.ports, Peers: []*Peer{}}
	for _, p := range peers {
		// TIME_WAIT has no owner. Where nobody is connected now it may be the
		// process's, and to leave it out would hide the worst kind of churn.
		if p.Total > 0 && (p.ours || !p.others) {
			r.Peers = append(r.Peers, p)
		}
	}
	slices.SortFunc(r.Peers, func(a, b *Peer) int {
		if a.ours != b.ours {
			if a.ours {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(b.Total, a.Total), a.Addr.Compare(b.Addr), cmp.Compare(b.Direction, a.Direction))
	})
	r.Findings = findings(r)
	return r
}

func (p *Peer) count(s socket, c *client, seenBefore bool) {
	p.Total++
	p.States[s.state]++
	switch {
	case s.state == established:
		c.established++
	case s.state == timeWait:
		c.timeWait++
	case s.state == closeWait && s.inode != 0 && seenBefore:
		p.stuck++
	}
	// A socket that its process closes leaves both of these states, so one with
	// no inode has not had a process yet.
	if p.Direction == inbound && (s.state == established || s.state == closeWait) && s.inode == 0 && seenBefore {
		p.unaccepted++
	}
}

// listeners says of each listening address whether the process holds it.
type listeners map[netip.AddrPort]bool

func listenersOf(t table) listeners {
	all := make(listeners)
	for s := range t.sockets {
		if s.state == listen {
			all[s.local] = all[s.local] || t.held[s.inode]
		}
	}
	// TIME_WAIT outlives a server that has stopped. Its port shows as one that
	// many sockets share, each with a far end of its own.
	const many = 8
	locals, remotes := make(map[netip.AddrPort]int), make(map[netip.AddrPort]int)
	for s := range t.sockets {
		locals[s.local]++
		remotes[s.remote]++
	}
	for s := range t.sockets {
		if _, found := all.find(s.local); !found && s.state == timeWait && locals[s.local] >= many*remotes[s.remote] {
			all[s.local] = false
		}
	}
	return all
}

// find looks for the listener that would accept a connection to local.
func (l listeners) find(local netip.AddrPort) (held, found bool) {
	for _, addr := range []netip.Addr{local.Addr(), netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		if held, found := l[netip.AddrPortFrom(addr, local.Port())]; found {
			return held, true
		}
	}
	return false, false
}
