package telemetry

import (
	"bufio"
	"io"
	"testing"
	"testing/synctest"
)

func TestStalledOutputDropsLinesAndHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, out := io.Pipe()
		l := NewAccessLog()
		l.SetOutput(out)
		const total = 3 * logBacklog
		for range total {
			l.Add(&Entry{Path: "/a\nb"})
		}
		go l.Close()
		written := uint64(0)
		for lines := bufio.NewScanner(in); lines.Scan(); {
			written++
		}
		if dropped := l.dropped.Load(); dropped == 0 || written+dropped != total {
			t.Errorf("%d written and %d dropped of %d", written, dropped, total)
		}
	})
}
