package push

import (
	"runtime"
	"testing"
)

func TestListenerIsToldOnceForAllItsLookups(t *testing.T) {
	var s Signal
	told := 0
	l := &Listener{Changed: func() { told++ }}
	s.Listen(t.Context())
	s.Listen(WithListener(t.Context(), l))
	s.Listen(WithListener(t.Context(), l))
	s.Fire()
	s.Fire()
	if told != 1 {
		t.Errorf("told %d times, want once", told)
	}
	runtime.KeepAlive(l)
}

func TestListenersThatAreGoneDoNotPileUp(t *testing.T) {
	var s Signal
	for range 20 {
		for range 50 {
			s.Listen(WithListener(t.Context(), &Listener{Changed: func() {}}))
		}
		runtime.GC()
	}
	if n := len(s.listeners); n > 200 {
		t.Errorf("%d listeners are kept, of which none is alive", n)
	}
}
