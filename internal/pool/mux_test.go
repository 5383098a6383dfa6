package pool

import (
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
)

type statusOnly struct {
	exchange.Muxed
	status exchange.Status
}

func (s statusOnly) Status() exchange.Status { return s.status }

func TestChoiceAmongMultiplexedConns(t *testing.T) {
	conn := func(inFlight int, status exchange.Status) *Conn {
		status.Streams, status.Settled = 10, true
		return &Conn{inFlight: inFlight, muxed: statusOnly{status: status}}
	}
	stalled, starved := conn(0, exchange.Status{Stalled: true}), conn(1, exchange.Status{Starved: true})
	full, busy, light := conn(10, exchange.Status{}), conn(5, exchange.Status{}), conn(1, exchange.Status{})
	var m muxing
	choice := func(lastResort bool, conns ...*Conn) *Conn {
		c, _ := m.choose(conns, nil, lastResort)
		return c
	}
	expect(t, "on a clean path", choice(true, stalled, starved, full, busy, light), busy)
	expect(t, "while another can be dialled", choice(false, stalled, starved, full), nil)
	expect(t, "when none can", choice(true, stalled, starved, full), starved)
	m.loss.Lossy = true
	expect(t, "under loss", choice(false, busy, light), light)
}

func TestWhatAServerObjectedToExpires(t *testing.T) {
	var m muxing
	m.grpc.Set(epoch, grpcLife, true)
	expect(t, "nudges after gRPC", m.mayPing(epoch), false)
	later := epoch.Add(grpcLife + time.Second)
	expect(t, "nudges later", m.mayPing(later), true)

	m.objected(later, 3, 100)
	resetting := exchange.Status{Resets: 50}
	expect(t, "nudges after an objection", m.mayPing(later), false)
	expect(t, "a conn with half as many resets", m.wornOut(new(Conn), resetting, later), true)
	later = later.Add(2 * objectionLife)
	expect(t, "nudges in the end", m.mayPing(later), true)
	expect(t, "that conn in the end", m.wornOut(new(Conn), resetting, later), false)
}
