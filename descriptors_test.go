//go:build unix

package evenkeel_test

import (
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"evenkeel.example/evenkeel/internal/simtest"
)

const descriptorLimit = 256

// underALimit runs the test in a child that may have 256 descriptors.
func underALimit(t *testing.T, test func(t *testing.T, origin func(int) string)) {
	inEveryFlavor(t, func(t *testing.T, f flavor) {
		t.Parallel()
		if childsURL() == "" {
			runInChild(t, serveLocally(t, f, simtest.SayOK).URL)
			return
		}
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: descriptorLimit, Max: descriptorLimit}); err != nil {
			t.Fatal(err)
		}
		test(t, func(i int) string { return named(childsURL(), fmt.Sprint("origin", i, ".test")) })
	})
}

func TestIdleConnsGiveWayToADescriptorLimit(t *testing.T) {
	underALimit(t, func(t *testing.T, origin func(int) string) {
		rt := localTransport(t)
		rt.TLSClientConfig.ServerName = "svc.test"
		var next atomic.Int64
		simtest.Together(8, func() {
			for i := next.Add(1); i <= descriptorLimit+50; i = next.Add(1) {
				if _, _, err := simtest.Fetch(rt, simtest.NewRequest(t.Context(), "GET", origin(int(i)), nil)); err != nil {
					t.Error(err)
					return
				}
			}
		})
		var idle int
		for _, o := range rt.Stats().Origins {
			idle += o.Conns.Idle
		}
		simtest.Within(t, "idle conns, which must leave the program its share", idle, 1, descriptorLimit*3/4)
	})
}

func TestIdleConnsGiveWayWhenTheProgramHasTakenEveryDescriptor(t *testing.T) {
	underALimit(t, func(t *testing.T, origin func(int) string) {
		rt := localTransport(t)
		rt.TLSClientConfig.ServerName = "svc.test"
		for i := range 20 {
			mustGet(t, rt, origin(i))
		}
		for range descriptorLimit {
			if f, err := os.Open(os.DevNull); err == nil {
				defer f.Close()
			}
		}
		for i := range 40 {
			mustGet(t, rt, origin(20+i))
		}
	})
}
