package h2

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"evenkeel.example/evenkeel/internal/exchange"
	"evenkeel.example/evenkeel/internal/message"
)

// ledger is what a conn has told its keeper.
type ledger struct {
	begun, released int
	closed          []exchange.Reason
	releasedAtClose int
	seen            exchange.Status // at the last Changed
	asked           []exchange.Ping
	rtts            []time.Duration
	rebukes         [][2]int
	windowStalls    int
}

// keeper is a pool of one conn, which holds it to the seam's promises.
type keeper struct {
	t     testing.TB
	ready chan struct{} // closed once conn is set
	conn  *conn

	mu         sync.Mutex // guards the rest
	ledger     ledger
	denyPings  bool
	serverBusy bool // No conn may be given up.
}

func newKeeper(t testing.TB, link net.Conn, settings exchange.Settings) *keeper {
	k := &keeper{t: t, ready: make(chan struct{})}
	k.conn = New(exchange.Link{Conn: link, Raw: link}, k, &settings).(*conn)
	close(k.ready)
	return k
}

// note calls back into the conn, as a pool may, which hangs if that holds its lock.
func (k *keeper) note(change func(*ledger)) {
	<-k.ready
	k.conn.mu.Lock()
	slots := k.conn.slots
	k.conn.mu.Unlock()
	if slots < 0 {
		k.t.Errorf("%d slots are in use", slots)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	change(&k.ledger)
}

func (k *keeper) told() ledger {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.ledger
}

func (k *keeper) Release(hint time.Duration) error {
	k.note(func(l *ledger) {
		if l.released++; l.released > l.begun || hint >= 0 {
			k.t.Errorf("Release(%v) number %d, for %d exchanges", hint, l.released, l.begun)
		}
	})
	return nil
}

func (k *keeper) Closed(reason exchange.Reason) {
	k.note(func(l *ledger) { l.closed, l.releasedAtClose = append(l.closed, reason), l.released })
	k.conn.Close(reason)
}

func (k *keeper) Salvage(exchange.Abandoned) time.Duration {
	k.t.Error("Salvage was called for HTTP/2")
	return 0
}

func (k *keeper) Changed() { k.note(func(l *ledger) { l.seen = k.conn.Status() }) }

func (k *keeper) MayPing(purpose exchange.Ping) (allowed bool) {
	k.note(func(l *ledger) { l.asked, allowed = append(l.asked, purpose), !k.denyPings })
	return allowed
}

func (k *keeper) MayGiveUp(context.Context) (allowed bool) {
	k.note(func(*ledger) { allowed = !k.serverBusy })
	return allowed
}

func (k *keeper) Pinged(rtt time.Duration) {
	k.note(func(l *ledger) { l.rtts = append(l.rtts, rtt) })
}

func (k *keeper) GotEnhanceYourCalm(pings, resets int) {
	k.note(func(l *ledger) { l.rebukes = append(l.rebukes, [2]int{pings, resets}) })
}

func (k *keeper) WindowStalled() { k.note(func(l *ledger) { l.windowStalls++ }) }

// send makes a request's only attempt, as the root package would.
func (k *keeper) send(a exchange.Attempt) (*http.Response, exchange.Outcome, error) {
	k.mu.Lock()
	k.ledger.begun++
	k.mu.Unlock()
	if a.Context == nil {
		a.Context = a.Request.Context()
	}
	if body := message.NewBody(a.Request); body != nil {
		a.Body = body.Open(message.KeepNone)
		defer body.Settle()
	}
	res, outcome, err := k.conn.RoundTrip(a)
	if (res != nil) != (outcome == exchange.Answered) || (res != nil) == (err != nil) {
		k.t.Errorf("RoundTrip gave %v, outcome %d and error %v", res, outcome, err)
	}
	return res, outcome, err
}

func (k *keeper) RoundTrip(req *http.Request) (*http.Response, error) {
	res, _, err := k.send(exchange.Attempt{Request: req})
	return res, err
}

// audit checks the books of a conn that has closed and come to rest.
func (k *keeper) audit() {
	k.t.Helper()
	if l := k.told(); len(l.closed) != 1 || l.released != l.begun {
		k.t.Errorf("closed for %v, with %d of %d exchanges released", l.closed, l.released, l.begun)
	}
	c := k.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if left := c.slots + len(c.streams) + len(c.queue) + len(c.outflow.senders) + len(c.nudges.streams) + len(c.gathering.heads); left != 0 || c.inflow.grown != 0 {
		k.t.Errorf("the closed conn holds %d references to streams and %d bytes of growth", left, c.inflow.grown)
	}
}

func newRequest(ctx context.Context, method string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, "http://example.test/", body)
	if err != nil {
		panic(err)
	}
	return req
}
