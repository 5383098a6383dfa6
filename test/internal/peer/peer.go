// Package peer starts real servers for tests, and ends them with the test.
//
// A test that needs a program that is not installed is skipped, or fails when
// CI=true. In configurations and arguments these words are replaced:
//
//	{addr} {host} {port}   where to listen
//	{cert} {key} {bundle}  PEM files: the certificate, its key, and both
//	{dir} {config}         a private directory, and the configuration's file
package peer

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// Site is where a server runs. The zero value is this host's loopback.
type Site struct {
	// Addr is the address to listen on.
	Addr netip.Addr
	// Do runs a function inside the site's network namespace.
	Do func(func() error) error
	// Dial connects to the site as its clients do.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Loopback is the zero Site.
var Loopback Site

func (s Site) orLoopback() Site {
	if s.Addr.IsValid() {
		return s
	}
	return Site{
		Addr: netip.AddrFrom4([4]byte{127, 0, 0, 1}),
		Do:   func(f func() error) error { return f() },
		Dial: new(net.Dialer).DialContext,
	}
}

// Listen opens a listener on a free port of the site, for a server that runs in
// the test's own process.
func (s Site) Listen(t testing.TB) net.Listener {
	t.Helper()
	s = s.orLoopback()
	var l net.Listener
	if err := s.Do(func() (err error) {
		l, err = net.Listen("tcp", netip.AddrPortFrom(s.Addr, 0).String())
		return err
	}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// Server is a running program.
type Server struct {
	// Addr is the ip:port that it listens on.
	Addr string
	// Dir is its private directory.
	Dir string
	// Cert is what it presents, if it is configured for TLS.
	Cert *Cert
	// PID is its process.
	PID int

	stop  func()       // It ends the process, and waits for that.
	start func() error // It runs the same command again.
}

// Stop kills the server. Its directory stays.
func (s *Server) Stop() { s.stop() }

// Restart kills the server if it runs, starts it at the same address, and returns
// once it accepts connections.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.stop()
	if err := s.start(); err != nil {
		t.Fatalf("restart: %v\n%s", err, s.Log())
	}
}

// Log returns what the server has printed.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.Dir, "log"))
	return string(text)
}

// Missing skips the test for want of something, or fails it when CI=true.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Need returns the path of a program that the test cannot do without.
func Need(t testing.TB, program string) string {
	t.Helper()
	// Debian puts servers in /usr/sbin, which only root has on its PATH.
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, "%s is not installed", program)
	return ""
}

// Start runs a program that stays in the foreground as one process, and returns
// once it accepts connections.
func Start(t testing.TB, site Site, config, program string, args ...string) *Server {
	t.Helper()
	site, program = site.orLoopback(), Need(t, program)
	s := &Server{Dir: t.TempDir(), Cert: NewCert(t, site.Addr)}
	s.start = func() error { return s.run(t, site, config, program, args) }
	var err error
	// Someone may take the port between our letting go and the server's bind.
	for range 3 {
		l := site.Listen(t)
		s.Addr = l.Addr().String()
		l.Close()
		err = s.start()
		if err == nil {
			return s
		}
	}
	t.Fatalf("%s: %v\n%s", program, err, s.Log())
	return nil
}

func (s *Server) run(t testing.TB, site Site, config, program string, args []string) error {
	host, port, _ := net.SplitHostPort(s.Addr)
	configFile := filepath.Join(s.Dir, "config")
	words := strings.NewReplacer("{addr}", s.Addr, "{host}", host, "{port}", port, "{dir}", s.Dir, "{config}", configFile,
		"{cert}", s.Cert.CertFile, "{key}", s.Cert.KeyFile, "{bundle}", s.Cert.BundleFile)
	if err := os.WriteFile(configFile, []byte(words.Replace(config)), 0o600); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.Dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()

	ctx, kill := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, program)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, words.Replace(arg))
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = s.Dir, log, log, dieWithParent()

	started, exited := make(chan struct{}), make(chan struct{})
	var exit error
	go func() { // It ends with the process, whose life is tied to this thread's.
		defer close(exited)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		exit = site.Do(func() error {
			if err := cmd.Start(); err != nil {
				return err
			}
			close(started)
			return cmd.Wait()
		})
	}()
	stop := func() {
		kill()
		<-exited
	}
	s.stop = stop
	t.Cleanup(func() {
		stop()
		if t.Failed() {
			text := s.Log()
			t.Logf("the log of %s ends:\n%s", program, text[max(0, len(text)-2000):])
		}
	})
	if !accepting(site, s.Addr, exited) {
		stop()
		return fmt.Errorf("never accepted a connection (%v)", exit)
	}
	<-started
	s.PID = cmd.Process.Pid
	return nil
}

// accepting polls, since these programs have no common sign that they are ready.
func accepting(site Site, addr string, exited <-chan struct{}) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	for {
		if c, err := site.Dial(ctx, "tcp", addr); err == nil {
			c.Close()
			return true
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-exited:
			return false
		case <-ctx.Done():
			return false
		}
	}
}
