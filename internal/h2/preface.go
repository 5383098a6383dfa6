package h2

import (
	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// prefaces are the two sides' openings, for the few requests that wait for one.
// Its methods need conn.mu, except await.
type prefaces struct {
	written  chan struct{} // It is closed once ours is written, or never will be.
	err      error         // It is the error of that write.
	received chan struct{} // It is closed once the server's has come, or never will.
}

func (p *prefaces) wrote(err error) {
	if !isClosed(p.written) {
		p.err = err
		close(p.written)
	}
}

func (p *prefaces) noteReceived() {
	if !isClosed(p.received) {
		close(p.received)
	}
}

// abandon lets waiting requests go on, and find the conn closed.
func (p *prefaces) abandon() {
	p.wrote(nil)
	p.noteReceived()
}

// await holds up two kinds of request. The one that the conn was dialled for
// fails if our preface does, as in net/http. And one with trailers must know the
// stream limit: Go's server ends the whole conn at trailers on a stream that it
// has refused.
func (p *prefaces) await(a *exchange.Attempt) error {
	if !a.Reused {
		select {
		case <-p.written:
		case <-a.Context.Done():
			return message.ContextError(a.Context)
		}
		if p.err != nil {
			return p.err
		}
	}
	if len(a.Request.Trailer) > 0 {
		select {
		case <-p.received:
		case <-a.Context.Done():
			return message.ContextError(a.Context)
		}
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
