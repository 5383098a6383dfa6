package link

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	deviceName = "link"
	// deviceQueue, in packets, holds what a host sends while the forwarder is
	// off the CPU. The default of 500 would add loss that nobody asked for.
	deviceQueue = 16384
)

func (l *Link) open() error {
	for _, pair := range [][2]*Host{{l.A, l.B}, {l.B, l.A}} {
		if err := onThread(func() error { return pair[0].create(pair[1], l.config) }); err != nil {
			return err
		}
	}
	l.forward(l.A, l.B, 1)
	l.forward(l.B, l.A, 2)
	return nil
}

// Do runs f inside the host. Sockets that f opens and processes that it starts
// stay there. Goroutines that it starts do not run there.
func (h *Host) Do(f func() error) error {
	namespace, err := h.namespace.SyscallConn()
	if err != nil {
		return err
	}
	return onThread(func() error {
		var entered error
		err := namespace.Control(func(fd uintptr) { entered = unix.Setns(int(fd), unix.CLONE_NEWNET) })
		if err := errors.Join(err, entered); err != nil {
			return fmt.Errorf("enter the host %v: %w", h.Addr, err)
		}
		return f()
	})
}

// onThread runs f on a thread that is thrown away afterwards.
func onThread(f func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// Go never ends the main thread, and /proc/self shows its
			// namespace. Hold it, so that f gets another.
			defer runtime.UnlockOSThread()
			done <- onThread(f)
			return
		}
		done <- f()
	}()
	return <-done
}

// create moves the calling thread to a new namespace and sets it up.
func (h *Host) create(peer *Host, config Config) (err error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("%w: making a network namespace: %w; run as root, allow unprivileged user namespaces, "+
			"or give the container --cap-add NET_ADMIN --cap-add SYS_ADMIN", ErrUnavailable, err)
	}
	h.namespace, err = os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return fmt.Errorf("%w: %w; mount /proc", ErrUnavailable, err)
	}
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	h.timer = os.NewFile(uintptr(timer), "timerfd")
	h.tun, err = openTUN()
	if err != nil {
		return fmt.Errorf("%w: /dev/net/tun: %w; run \"modprobe tun\" and make the device readable and writable, "+
			"or give the container --device /dev/net/tun --cap-add NET_ADMIN", ErrUnavailable, err)
	}
	device, err := net.InterfaceByName(deviceName)
	if err != nil {
		return err
	}
	const loopback = 1 // Loopback has this index in every namespace.
	if err := errors.Join(bringUp(loopback, 1000), bringUp(device.Index, deviceQueue), addAddress(device.Index, h.Addr)); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	fitBuffers(config)
	congestion := config.Congestion
	err = addRoute(device.Index, peer.Addr, congestion)
	if err != nil && congestion != "" {
		known, _ := os.ReadFile("/proc/sys/net/ipv4/tcp_available_congestion_control")
		return fmt.Errorf("the kernel refuses the congestion control %q (it has: %s): %w", congestion, strings.TrimSpace(string(known)), err)
	}
	return err
}

// fitBuffers lets TCP fill a long, fast link, which it cannot with Linux's
// usual 4 MiB. The setting is the namespace's own. Where /proc/sys is read-only,
// as in most containers, the link still works, below its rate.
func fitBuffers(config Config) {
	inFlight := int(config.Rate / 8 * 2 * config.Delay.Seconds())
	if inFlight < 2<<20 { // Half of a buffer is bookkeeping.
		return
	}
	for name, initial := range map[string]int{"tcp_wmem": 16 << 10, "tcp_rmem": 128 << 10} {
		_ = os.WriteFile("/proc/sys/net/ipv4/"+name, fmt.Appendf(nil, "4096 %d %d", initial, min(6*inFlight, 1<<30)), 0)
	}
}

func openTUN() (*os.File, error) {
	request, err := unix.NewIfreq(deviceName)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "tun"), nil // The descriptor can be polled only once it has a device.
}
