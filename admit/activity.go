package admit

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// minSilence is the shortest gap between events that may be somebody else's
	// time. It is well under the 10 to 20 ms for which the scheduler lets one
	// goroutine run.
	minSilence = 5 * time.Millisecond

	// A request scores one as its handler starts and one as it returns, and a gap
	// that it may have caused costs gapPenalty. So the score falls while each
	// request brings a gap of its own, and rises while requests outnumber gaps.
	gapPenalty = 3

	// maxScore bounds the score both ways. It is above maxBatch, so that the start
	// of one batch of costly handlers cannot turn its sign.
	maxScore = 48
)

// processActivity is shared by every handler and paced configuration, so that
// none of them takes another's work for a background job.
var processActivity activity

// An activity finds the time in which a busy process did nothing for requests.
//
// Go has no CPU clock for a goroutine. But while a process works through a queue
// of requests, they reach their handlers and return in quick succession. A long
// gap between these events, a silence, is the turn of a background job, a pause
// imposed by a CPU quota, or the turn of a costly handler. Only the last of these
// is shortened by refusing requests.
//
// Requests are recorded only during laps, so totals mean something only as a
// difference within one.
type activity struct {
	serving atomic.Int64 // handlers that have started and not returned

	mu            sync.Mutex // guards the rest
	last          time.Time  // of the latest event
	events        eventID    // total so far, which is also the latest one's ID
	idle          int        // handlers, such as streams, that have run since the process was calm
	inHandshake   bool       // the latest event was the start of a handshake
	slowHandshake bool       // a long gap followed the start of the handshake before
	slowReturn    bool       // a long gap came before the latest return of a handler
	score         int        // positive while requests are too many to be causing the gaps
	total         silence
}

// An eventID names an event. Zero names none.
type eventID uint64

// A silence is an amount of time that requests did not use.
type silence struct {
	certain time.Duration // nothing that we admitted could have been computing
	likely  time.Duration // something could, but most requests were quick
}

// mark records an event, and returns all the silence up to it.
func (a *activity) mark(now time.Time) silence {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.record(now)
	return a.total
}

// handlerStarts is called before serving counts the handler.
func (a *activity) handlerStarts(now time.Time) eventID {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.record(now)
	a.addScore(1)
	return a.events
}

// handlerReturns is called while serving still counts the handler. The gap that it
// ends was the handler's own if nothing else has happened since it started, or if
// handlers return one to a gap. After a job's turn they return in a bunch.
func (a *activity) handlerReturns(now time.Time, start eventID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	slow := now.Sub(a.last) >= minSilence
	if slow && (start == a.events || a.slowReturn) {
		a.last = now
	}
	a.slowReturn = slow
	a.record(now)
	a.addScore(1)
}

// handshakeStarts is the only event of a handshake, whose end cannot be observed.
func (a *activity) handshakeStarts(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.record(now)
	a.addScore(2)
	a.inHandshake = true
}

// record accounts for the gap that an event ends. The caller holds mu.
func (a *activity) record(now time.Time) {
	serving := int(a.serving.Load())
	a.idle = min(a.idle, serving)
	gap := now.Sub(a.last)
	switch {
	case gap < minSilence:
	case a.inHandshake && a.slowHandshake:
		// Two in a row show that it is the handshakes that take so long.
	case a.inHandshake || serving > a.idle:
		if a.score > 0 {
			a.total.likely += gap
		}
		a.addScore(-gapPenalty)
	default:
		a.total.certain += gap
	}
	if a.inHandshake {
		a.slowHandshake = gap >= minSilence
	}
	if gap > 0 { // An event is out of order if its thread was held up on the way here.
		a.last = now
	}
	a.inHandshake = false
	a.events++
}

func (a *activity) addScore(points int) { a.score = min(max(a.score+points, -maxScore), maxScore) }

// calm records that nothing queues for the CPU, so that the handlers now running
// must be waiting for something else.
func (a *activity) calm() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.idle = int(a.serving.Load())
}

// mayBeComputing counts the running handlers that are not known to be idle.
func (a *activity) mayBeComputing() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return max(0, int(a.serving.Load())-a.idle)
}
