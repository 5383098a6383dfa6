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
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// The states that findings depend on. Their names are JSON keys.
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
	// inode is zero if no process holds the socket, as in TIME_WAIT.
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
	// Every socket that its peer closes passes through CLOSE_WAIT. Only a
	// second look can tell which ones stay.
	r := analyse(first, first.sockets)
	if !slices.ContainsFunc(r.Peers, (*Peer).leaks) {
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
		dir = "/proc/" + strconv.Itoa(pid)
		if t.held, err = heldBy(pid); err != nil {
			return t, err
		}
	}
	if t.sockets, err = readSockets(dir); err != nil {
		return t, fmt.Errorf("cannot read the TCP table: %w", err)
	}
	if pid != 0 {
		// A busy process opens sockets while the table is being read.
		later, _ := heldBy(pid)
		for inode := range later {
			t.held[inode] = true
		}
	}
	text, err := readInNamespace(dir, "/proc/sys/net/ipv4/ip_local_port_range")
	if err == nil {
		_, err = fmt.Sscan(string(text), &t.ports.First, &t.ports.Last)
	}
	if err != nil {
		t.ports = PortRange{32768, 60999} // Linux's default; some sandboxes hide the setting
	}
	return t, nil
}

func readSockets(dir string) (map[socket]bool, error) {
	proc, err := procfs.NewFS(dir)
	if err != nil {
		return nil, err
	}
	v4, err := proc.NetTCP() //nolint:staticcheck // netlink cannot see another namespace without privilege
	if err != nil {
		return nil, err
	}
	v6, err := proc.NetTCP6() //nolint:staticcheck // as above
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

func heldBy(pid int) (map[uint64]bool, error) {
	var targets []string
	proc, err := procfs.NewProc(pid)
	if err == nil {
		targets, err = proc.FileDescriptorTargets()
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no process %d", pid)
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("process %d is not yours to inspect: run as its user or as root", pid)
	case err != nil:
		return nil, err
	}
	held := make(map[uint64]bool)
	for _, target := range targets {
		if number, ok := strings.CutPrefix(target, "socket:["); ok {
			if inode, err := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64); err == nil {
				held[inode] = true
			}
		}
	}
	return held, nil
}
