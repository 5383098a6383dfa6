package sock

import (
	"net"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// infoSizes are the lengths of TCP_INFO in versions of Linux.
var infoSizes = map[string]uintptr{"4.4": 144, "4.9": 168, "4.14": 192, "4.19": 224, "5.4": 232}

// cutInfo is info as a kernel of that length leaves it.
func cutInfo(info unix.TCPInfo, size uintptr) (Path, bool) {
	clear(unsafe.Slice((*byte)(unsafe.Pointer(&info)), unsafe.Sizeof(info))[size:])
	return readInfo(&info, size)
}

func TestEveryKernelTellsAShutWindowFromADeadLink(t *testing.T) {
	for name, c := range map[string]struct {
		info     unix.TCPInfo
		heldBack bool
		timeouts int
	}{
		"sending":     {unix.TCPInfo{Snd_wnd: 1 << 20, Unacked: 40}, false, 0},
		"dead link":   {unix.TCPInfo{Snd_wnd: 1 << 20, Unacked: 40, Retransmits: 3, Backoff: 3}, false, 3},
		"no route":    {unix.TCPInfo{Snd_wnd: 1 << 20, Probes: 2, Backoff: 2}, false, 0},
		"shut window": {unix.TCPInfo{Backoff: 2}, true, 0},
	} {
		info := c.info
		info.Snd_mss, info.Notsent_bytes, info.Rtt, info.Min_rtt = 1448, 1<<20, 9000, 9000
		info.Segs_out, info.Segs_in, info.Data_segs_out, info.Data_segs_in = 70, 30, 70, 30
		for version, size := range infoSizes {
			want := Path{RTT: 9 * time.Millisecond, Sent: 70, Received: 30, HeldBack: c.heldBack, Timeouts: c.timeouts}
			if got, ok := cutInfo(info, size); !ok || got != want {
				t.Errorf("%s on Linux %s: %+v, want %+v", name, version, got, want)
			}
		}
		if _, ok := cutInfo(info, 104); ok {
			t.Errorf("%s: a kernel that counts no packets was believed", name)
		}
	}
}

func TestARealShutWindowIsSeenWithoutItsField(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	c, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if _, ok := PathOf(c); !ok {
		t.Skip("this kernel does not count packets")
	}
	go func() { // Nobody reads, so it ends when c is closed.
		for err := error(nil); err == nil; {
			_, err = c.Write(make([]byte, 1<<20))
		}
	}()
	var p Path
	for start := time.Now(); !p.HeldBack && time.Since(start) < time.Minute; time.Sleep(20 * time.Millisecond) {
		control(c, func(fd uintptr) {
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				p, _ = cutInfo(*info, infoSizes["4.19"])
			}
		})
	}
	if !p.HeldBack {
		t.Errorf("the path is %+v", p)
	}
}
