package proxy

import (
	"net/http"
	"net/http/httptrace"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/proxyctx"
)

// A lane is the memory of an exchange, which the requests of one scope use in turn.
// It holds no text: strings are never used again, so logs and spans may keep them.
type lane struct {
	exchange exchange
	kept
}

// kept is what each request's sender leaves to the next.
type kept struct {
	// A dial may go on reading context after its request has ended, so of that only
	// Request may change.
	context     proxyctx.Context
	trace       httptrace.ClientTrace // Its one hook passes a 1xx on to the caller.
	replyHeader http.Header           // It is the last reply's, or nil.
}

// laneOf takes the lane that a scope has, or makes one.
func laneOf(scope *inbound.Scope) *lane {
	l, ok := scope.Spare.(*lane)
	if !ok {
		l = newLane(scope, nil)
	} else if l.context.Watch == nil {
		l.context.Watch = message.NewSharedWatch(scope.Context())
	}
	scope.Spare = nil
	return l
}

func newLane(scope *inbound.Scope, watch *message.SharedWatch) *lane {
	l := new(lane)
	l.context.Context, l.context.Watch = scope.Context(), watch
	l.trace.Got1xxResponse = l.exchange.reply.interim
	return l
}

// keep leaves the lane to the next request, unless its exchange had a streamed body,
// which the transport may still be looking at. The watch is always passed on: it
// lasts as long as the scope, so one for each lane would pile up on a busy connection.
func (l *lane) keep(scope *inbound.Scope) {
	if l.exchange.up.body == nil {
		scope.Spare = l
	} else if l.context.Watch != nil {
		scope.Spare = newLane(scope, l.context.Watch)
	}
}
