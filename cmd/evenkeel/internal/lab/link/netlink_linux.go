package link

import (
	"encoding/binary"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A host needs these three requests of rtnetlink(7). Each acts on the
// calling thread's namespace.

func bringUp(device, queue int) error {
	return request("bring a device up", unix.RTM_NEWLINK,
		encode(unix.IfInfomsg{Index: int32(device), Flags: unix.IFF_UP, Change: unix.IFF_UP}),
		attribute(unix.IFLA_TXQLEN, encode(uint32(queue))))
}

func addAddress(device int, addr netip.Addr) error {
	return request("add an address", unix.RTM_NEWADDR,
		encode(unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 32, Index: uint32(device)}),
		attribute(unix.IFA_LOCAL, addr.AsSlice()))
}

// addRoute sets the congestion control on the route, because a namespace may
// make only some of the kernel's algorithms its default.
func addRoute(device int, to netip.Addr, congestion string) error {
	var metrics []byte
	if congestion != "" {
		metrics = attribute(unix.RTA_METRICS, attribute(unix.RTAX_CC_ALGO, append([]byte(congestion), 0)))
	}
	return request("add a route", unix.RTM_NEWROUTE,
		encode(unix.RtMsg{
			Family: unix.AF_INET, Dst_len: 32, Table: unix.RT_TABLE_MAIN,
			Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_LINK, Type: unix.RTN_UNICAST,
		}),
		attribute(unix.RTA_DST, to.AsSlice()), attribute(unix.RTA_OIF, encode(uint32(device))), metrics)
}

func encode[T uint32 | unix.NlMsghdr | unix.RtAttr | unix.IfInfomsg | unix.IfAddrmsg | unix.RtMsg](v T) []byte {
	b, _ := binary.Append(nil, binary.NativeEndian, v) // Every T has a fixed size, so this cannot fail.
	return b
}

func attribute(kind uint16, value []byte) []byte {
	head := encode(unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind})
	return slices.Concat(head, value, make([]byte, -len(value)&3))
}

func request(what string, kind uint16, parts ...[]byte) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return os.NewSyscallError(what, err)
	}
	defer unix.Close(fd)
	body := slices.Concat(parts...)
	head := encode(unix.NlMsghdr{
		Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind,
		Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE,
	})
	ack := make([]byte, 4096)
	_, err = unix.Write(fd, append(head, body...))
	if err == nil {
		_, err = unix.Read(fd, ack)
	}
	if code := int32(binary.NativeEndian.Uint32(ack[unix.SizeofNlMsghdr:])); code != 0 {
		err = unix.Errno(-code)
	}
	return os.NewSyscallError(what, err)
}
