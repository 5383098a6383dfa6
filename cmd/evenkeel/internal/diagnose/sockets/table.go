// Package sockets reads the kernel's TCP table and finds what is wrong in it.
package sockets

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
)

// Findings depend on these states. Their names are JSON keys.
const (
	established = "established"
	timeWait    = "time_wait"
	closeWait   = "close_wait"
	listen      = "listen"
)

// stateNames follows the numbering of Linux's include/net/tcp_states.h.
var stateNames = map[uint64]string{
	1: established, 2: "syn_sent", 3: "syn_recv", 4: "fin_wait1", 5: "fin_wait2", 6: timeWait,
	7: "close", 8: closeWait, 9: "last_ack", 10: listen, 11: "closing",
}

type socket struct {
	local, remote netip.AddrPort
	state         string
	// inode is zero if no process holds the socket, as in TIME_WAIT or
	// before it is accepted.
	inode uint64
}

// table is the TCP sockets of one network namespace at one moment.
type table struct {
	// sockets is a set, because the kernel repeats rows that move as we read.
	sockets map[socket]bool
	// ports is the range from which outbound connections get their port.
	ports PortRange
	// pid is the process asked about, or zero, and held has its inodes.
	pid  int
	held map[uint64]bool
}

// Inspect reports on the sockets of this network namespace or, if pid is not
// zero, on that process's in its own namespace.
func Inspect(ctx context.Context, pid int) (*Report, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("sockets reads Linux's /proc, and this is %s", runtime.GOOS)
	}
	return inspect(ctx, func() (table, error) { return readTable(pid) })
}

func inspect(ctx context.Context, read func() (table, error)) (*Report, error) {
	first, err := read()
	if err != nil {
		return nil, err
	}
	// Every socket that its peer closes passes through CLOSE_WAIT, and every
	// inbound one waits to be accepted. Only a second reading can tell which stay.
	r := analyse(first, first.sockets)
	if !slices.ContainsFunc(r.Peers, func(p *Peer) bool { return p.leaks() || p.failsToAccept() }) {
		return r, nil
	}
	select {
	case <-time.After(leakWait):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	second, err := read()
	if err != nil {
		return nil, err
	}
	return analyse(second, first.sockets), nil
}

func readTable(pid int) (t table, err error) {
	t.pid = pid
	dir := "/proc/self"
	if pid != 0 {
		dir, t.held = "/proc/"+strconv.Itoa(pid), make(map[uint64]bool)
		if err := addHeld(t.held, os.DirFS(dir), pid); err != nil {
			return t, err
		}
	}
	t.sockets, err = readSockets(dir)
	if err != nil {
		return t, fmt.Errorf("cannot read the TCP table: %w", err)
	}
	if pid != 0 {
		// A busy process opens sockets while the table is being read.
		if err := addHeld(t.held, os.DirFS(dir), pid); err != nil {
			return t, err
		}
	}
	t.ports, err = readPortRange(dir)
	if err != nil {
		return t, fmt.Errorf("cannot read the range of local ports: %w", err)
	}
	return t, nil
}

func readPortRange(dir string) (ports PortRange, err error) {
	text, err := readInNamespace(dir, "/proc/sys/net/ipv4/ip_local_port_range")
	switch {
	case errors.Is(err, fs.ErrNotExist): // Some sandboxes have no such setting, and use Linux's default.
		return PortRange{32768, 60999}, nil
	case err != nil:
		return ports, err
	}
	_, err = fmt.Sscan(string(text), &ports.First, &ports.Last)
	return ports, err
}

func readSockets(dir string) (map[socket]bool, error) {
	proc, err := procfs.NewFS(dir)
	if err != nil {
		return nil, err
	}
	v4, err := proc.NetTCP() //nolint:staticcheck // Netlink cannot see another namespace without privilege.
	if err != nil {
		return nil, err
	}
	v6, err := proc.NetTCP6() //nolint:staticcheck // Netlink cannot see another namespace without privilege.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	all := make(map[socket]bool, len(v4)+len(v6))
	for _, row := range slices.Concat(v4, v6) {
		if state, known := stateNames[row.St]; known {
			all[socket{addrPort(row.LocalAddr, row.LocalPort), addrPort(row.RemAddr, row.RemPort), state, row.Inode}] = true
		}
	}
	return all, nil
}

func addrPort(ip net.IP, port uint64) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}
