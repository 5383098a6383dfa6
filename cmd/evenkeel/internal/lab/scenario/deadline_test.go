package scenario

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
)

func TestWorkersTimeOnlyWorkPastADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		w := newWorkers(workersConfig{Workers: 1, Usual: 50 * ms}, func() bool { return true })
		for _, c := range []struct{ deadline, told time.Duration }{{60 * ms, time.Hour}, {30 * ms, time.Hour}, {30 * ms, 37 * ms}, {30 * ms, 29 * ms}, {-time.Second, 3 * ms}} {
			ctx, cancel := context.WithTimeout(t.Context(), c.told)
			w.work(ctx, time.Now().Add(c.deadline))
			cancel()
		}
		if got, want := w.times(), []time.Duration{20 * ms, 7 * ms, 0, 3 * ms}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestDeadlineIsJudgedAgainstTheBetterNetHTTP(t *testing.T) {
	for want, own := range map[lab.Verdict]figures{lab.Met: {overrun: 6, handshakes: 39}, lab.Missed: {overrun: 6.1, handshakes: 41}} {
		got := verdicts(deadlines(), map[string]figures{
			"default": {overrun: 1, handshakes: 900}, "tuned": {overrun: 3, handshakes: 400}, lab.Evenkeel.Name: own,
		})
		if !slices.Equal(got, []lab.Verdict{want, want}) {
			t.Errorf("with %v: %v, want %s", own, got, want)
		}
	}
}
