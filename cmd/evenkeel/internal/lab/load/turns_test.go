package load

import (
	"net/http"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/child"
)

const putOff = 50 * time.Millisecond

// gapPipe stands for the parent. It runs a function before it gives each turn.
type gapPipe func()

func (gapPipe) Send(any) error      { return nil }
func (g gapPipe) Receive(any) error { g(); return nil }

type replyFunc func(*Call) Reply

func (f replyFunc) Send(c *Call) Reply { return f(c) }

func TestTurnsPayForTheirGapsAndForEarlyFailures(t *testing.T) {
	r := &run{
		Plan: &Plan{URLs: []string{"a"}, Workers: 2, Turn: time.Millisecond, Warmup: time.Millisecond, Duration: 3 * time.Millisecond},
		sender: replyFunc(func(c *Call) Reply {
			if c.Number == 0 {
				return Reply{Status: http.StatusBadGateway}
			}
			return Reply{Status: http.StatusOK}
		}),
		parent: gapPipe(func() {
			for begun := child.OwnCPU(); child.OwnCPU()-begun < putOff; {
			}
		}),
	}
	o, err := r.execute(time.Now())
	if err != nil || len(o.Turns) != 3 {
		t.Fatalf("got %+v, %v", o, err)
	}
	var good int
	for _, turn := range o.Turns {
		good += turn.Good
		if turn.CPU < putOff || turn.Good < r.Workers {
			t.Errorf("a turn after %v of work is %+v", putOff, turn)
		}
	}
	if o.Counts[InTime] != good || o.Counts[Refused] != 1 || o.Active() >= o.To-o.From {
		t.Errorf("counted %v in %v, of which the turns have %d", o.Counts, o.Active(), good)
	}
}
