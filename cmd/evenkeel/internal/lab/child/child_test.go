package child

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	Main()
	os.Exit(m.Run())
}

type placement struct {
	Cores   []int
	Threads int
}

var (
	reporter = NewRole("reporter", func(parent *Pipe) error {
		return parent.Send(placement{Cores(), runtime.GOMAXPROCS(0)})
	})
	failing = NewRole("failing child", func(*Pipe) error { return errors.New("out of luck") })
	// holder dials an address and then does nothing, so the connection lasts
	// exactly as long as the process.
	holder = NewRole("holder", func(parent *Pipe) error {
		var addr string
		if err := parent.Receive(&addr); err != nil {
			return err
		}
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			_, err = io.Copy(io.Discard, conn)
		}
		return err
	})
	// middle starts a holder of its own.
	middle = NewRole("middle", func(parent *Pipe) error {
		p, err := holder.Start(context.Background(), Place{})
		if err != nil {
			return err
		}
		for {
			var addr string
			if err := errors.Join(parent.Receive(&addr), p.Send(addr)); err != nil {
				return err
			}
		}
	})
)

func start(t *testing.T, ctx context.Context, r Role, at Place) *Process {
	t.Helper()
	p, err := r.Start(ctx, at)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return p
}

func TestChildKeepsToItsCore(t *testing.T) {
	one, _ := Split()
	var got placement
	if err := start(t, t.Context(), reporter, Place{Cores: one}).Receive(&got); err != nil {
		t.Fatal(err)
	}
	if got.Threads != 1 || Pins && !slices.Equal(got.Cores, one) {
		t.Errorf("child has %+v, want one thread on %v", got, one)
	}
}

func TestFailureCarriesTheChildsOutput(t *testing.T) {
	err := start(t, t.Context(), failing, Place{}).Receive(new(bool))
	if err == nil || !strings.Contains(err.Error(), "the failing child failed: out of luck") {
		t.Errorf("got %v", err)
	}
}

func TestNoChildIsLeft(t *testing.T) {
	for name, c := range map[string]struct {
		role Role
		end  func(*Process, context.CancelFunc)
	}{
		"stopped":           {holder, func(p *Process, _ context.CancelFunc) { p.Stop() }},
		"context ended":     {holder, func(_ *Process, cancel context.CancelFunc) { cancel() }},
		"input closed":      {holder, func(p *Process, _ context.CancelFunc) { p.files[1].Close() }},
		"its parent killed": {middle, func(p *Process, _ context.CancelFunc) { _ = p.cmd.Process.Kill() }},
	} {
		t.Run(name, func(t *testing.T) {
			ln, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer ln.Close()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			p := start(t, ctx, c.role, Place{})
			if err := p.Send(ln.Addr().String()); err != nil {
				t.Fatal(err)
			}
			conn, err := ln.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			c.end(p, cancel)
			// A child that lives on blocks this until the test times out.
			if n, err := conn.Read(make([]byte, 1)); err == nil {
				t.Errorf("read %d bytes from a process that should be gone", n)
			}
		})
	}
}
