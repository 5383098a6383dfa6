package sock

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

func pathOf(fd uintptr) (Path, bool) {
	info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil || info.Segs_out == 0 { // Some sandboxes answer with zeros.
		return Path{}, false
	}
	p := Path{
		Sent:       info.Data_segs_out,
		Received:   info.Data_segs_in,
		Resent:     info.Total_retrans,
		Needless:   info.Dsack_dups,
		Disordered: info.Rcv_ooopack,
		HeldBack:   info.Notsent_bytes > 0 && info.Snd_wnd < info.Snd_mss,
	}
	if !p.HeldBack {
		p.Timeouts = int(info.Retransmits)
	}
	if info.Min_rtt != math.MaxUint32 {
		p.RTT = time.Duration(info.Min_rtt) * time.Microsecond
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
