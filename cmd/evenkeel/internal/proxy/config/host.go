package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// bind is an address to listen at, and where it was given.
type bind struct {
	Address
	place Place
}

// CheckHost reports what would keep c from starting on this host, whatever else runs
// there. It takes none of c's ports, and leaves no file behind.
func (c *Config) CheckHost() error {
	var errs []error
	taken := map[int][]boundPort{}
	for _, b := range c.binds {
		var err error
		if b.Network == "unix" {
			err = checkSocketPath(b.Addr)
		} else {
			err = checkPort(b, taken)
		}
		if err != nil && len(errs) < maxErrors {
			errs = append(errs, b.place.errorf("%w", err))
		}
	}
	if log := c.AccessLog; log != "" && log != "stdout" && log != "stderr" {
		if err := checkLogFile(log); err != nil {
			errs = append(errs, c.accessLogAt.errorf("access_log: %w", err))
		}
	}
	return errors.Join(errs...)
}

type boundPort struct {
	bind
	ip net.IP
}

// checkPort adds b to the ports that are taken.
func checkPort(b bind, taken map[int][]boundPort) error {
	addr, err := net.ResolveTCPAddr("tcp", b.Addr)
	if err != nil {
		return fmt.Errorf("%w; write an address of this host, or 0.0.0.0 for all", err)
	}
	// A datagram socket on any free port shows whether the address is this host's.
	trial, err := net.ListenUDP("udp", &net.UDPAddr{IP: addr.IP, Zone: addr.Zone})
	if err != nil {
		return fmt.Errorf("%s cannot be listened at: %w; write an address of this host, or 0.0.0.0 for all", b, errors.Unwrap(err))
	}
	trial.Close()
	for _, other := range taken[addr.Port] {
		// Other systems let one address have a port that another socket has for all.
		covers := runtime.GOOS == "linux" && (addr.IP.IsUnspecified() || other.ip.IsUnspecified())
		if addr.Port != 0 && (covers || addr.IP.Equal(other.ip)) {
			return fmt.Errorf("%s needs the same port as %s, at %s; choose another", b, other.Address, other.place)
		}
	}
	taken[addr.Port] = append(taken[addr.Port], boundPort{b, addr.IP})
	return nil
}

func checkSocketPath(path string) error {
	if len(path) > maxSocketPath {
		return fmt.Errorf("%q is too long for a socket; use a path of up to %d bytes", truncate(path), maxSocketPath)
	}
	if strings.HasPrefix(path, "@") { // That is a name in Linux's abstract namespace.
		return nil
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%q exists and is not a socket; remove it, or choose another path", path)
	}
	return checkFolder(filepath.Dir(path))
}

func checkLogFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return checkFolder(filepath.Dir(path))
	case err == nil && !info.Mode().IsRegular() && !info.IsDir():
		return nil // To open a pipe could block, and to close it could end its reader.
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return fmt.Errorf("%w; give the path of a file that the proxy may write", err)
	}
	return f.Close()
}

func checkFolder(dir string) error {
	trial, err := os.CreateTemp(dir, ".evenkeel-check-")
	if err != nil {
		return fmt.Errorf("no file can be made in %q: %w; create that folder for the proxy's user, or choose another", dir, errors.Unwrap(err))
	}
	trial.Close()
	return os.Remove(trial.Name())
}
