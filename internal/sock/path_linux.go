package sock

import (
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func pathOf(fd uintptr) (Path, bool) {
	// The wrapper in package unix hides how much the kernel filled in.
	var info unix.TCPInfo
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.IPPROTO_TCP, unix.TCP_INFO, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return Path{}, false
	}
	return readInfo(&info, uintptr(size))
}

// readInfo reads the first size bytes of info. Each version of Linux has added to
// its end, so a zero past them means nothing.
func readInfo(info *unix.TCPInfo, size uintptr) (Path, bool) {
	has := func(offset uintptr) bool { return offset < size }
	if !has(unsafe.Offsetof(info.Segs_in)) || info.Segs_out == 0 { // It is before Linux 4.2, or a sandbox that answers with zeros.
		return Path{}, false
	}
	p := Path{Sent: info.Segs_out, Received: info.Segs_in, Resent: info.Total_retrans, RTT: time.Duration(info.Rtt) * time.Microsecond}
	waiting := true
	if has(unsafe.Offsetof(info.Data_segs_out)) { // It is Linux 4.6 or later.
		p.Sent, p.Received, p.RTT = info.Data_segs_out, info.Data_segs_in, 0
		if info.Min_rtt != math.MaxUint32 {
			p.RTT = time.Duration(info.Min_rtt) * time.Microsecond
		}
		waiting = info.Notsent_bytes > 0
	}
	if has(unsafe.Offsetof(info.Dsack_dups)) { // It is Linux 4.19 or later.
		p.Needless = info.Dsack_dups
	}
	if has(unsafe.Offsetof(info.Snd_wnd)) { // It is Linux 5.4 or later.
		p.Disordered = info.Rcv_ooopack
		p.HeldBack = waiting && info.Snd_wnd < info.Snd_mss
	} else {
		// A timer that backs off with nothing in flight is probing a shut window.
		// If no probe is outstanding, the peer has answered.
		p.HeldBack = waiting && info.Unacked == 0 && info.Backoff > 0 && info.Probes == 0
	}
	if !p.HeldBack {
		p.Timeouts = int(info.Retransmits)
	}
	return p, true
}

func setUserTimeout(fd uintptr, d time.Duration) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(d.Milliseconds())) // If it fails, keep-alive still applies.
}

func hasUserTimeout(fd uintptr) bool {
	milliseconds, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT)
	return err == nil && milliseconds != 0
}
