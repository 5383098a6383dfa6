package soak

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// A script is all that is to happen to one request. Caller and server each work
// it out from the seed and the request's id.
type script struct {
	method string
	keyed  bool // The request has an Idempotency-Key.
	source source
	upload []byte
	expect bool
	record bool

	reply         []byte
	framing       framing
	hints         bool // A 103 reply comes first.
	think, midway time.Duration
	fault         fault

	ending ending
	after  time.Duration // A caller that leaves does so after this long.
}

// source is how a request's body is given to the transport.
type source uint8

const (
	noBody   source = iota
	inMemory        // The body has a GetBody.
	streamed        // The body has a known length, but no GetBody.
	unsized         // The body has an unknown length, and a trailer.
)

type framing uint8

const (
	sized   framing = iota
	chunked         // The reply has a trailer too.
	zipped
	closing // The reply has a length, and is the last on its conn.
)

// fault is what the server does wrong on purpose.
type fault uint8

const (
	noFault fault = iota
	resetBeforeHead
	resetInBody
	dropConn // This also fails the conn's other requests.
)

// ending is how the caller leaves.
type ending uint8

const (
	readWhole ending = iota
	cancel
	expire
	clientTimeout
	closeEarly
	closeElsewhere // Another goroutine closes the body during a read.
)

// pick returns the index of a weight, or len(weights) for the rest of 10,000.
func pick(r *rand.Rand, weights ...int) int {
	n := r.IntN(10_000)
	for i, w := range weights {
		n -= w
		if n < 0 {
			return i
		}
	}
	return len(weights)
}

// maxBody is above every window, buffer and limit of salvage that starts small.
const maxBody = 600 << 10

// randomBytes is what bodies are cut from. Each starts at a random place in it, so
// that no part of one passes for another's.
var randomBytes = sync.OnceValue(func() []byte {
	b := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // It cannot fail.
	return b
})

func someBytes(r *rand.Rand) []byte {
	size := r.IntN([]int{maxBody, 80 << 10, 8 << 10, 1, 500}[pick(r, 5, 60, 800, 300)])
	return randomBytes()[r.IntN(len(randomBytes())-maxBody):][:size]
}

func somePause(r *rand.Rand) time.Duration {
	return time.Duration(r.Int64N(int64([]time.Duration{300 * time.Millisecond, 5 * time.Millisecond, 1}[pick(r, 5, 500)])))
}

func newScript(seed, id uint64, faultFree bool) script {
	r := rand.New(rand.NewPCG(seed, id*0x9e3779b97f4a7c15)) // Neighbouring ids get distant states.
	o := script{
		method:  []string{http.MethodPost, http.MethodPut, http.MethodHead, http.MethodGet}[pick(r, 3000, 500, 200)],
		record:  r.IntN(4) == 0,
		reply:   someBytes(r),
		framing: []framing{chunked, zipped, closing, sized}[pick(r, 1500, 30, 5)],
		hints:   r.IntN(100) == 0,
		think:   somePause(r), midway: somePause(r),
		ending: []ending{cancel, expire, clientTimeout, closeEarly, closeElsewhere, readWhole}[pick(r, 200, 100, 100, 300, 100)],
		after:  1 + time.Duration(r.Int64N(int64(10*time.Millisecond))),
	}
	if o.method == http.MethodPost || o.method == http.MethodPut {
		o.source = []source{noBody, streamed, unsized, inMemory}[pick(r, 500, 1500, 1500)]
		o.keyed, o.expect = r.IntN(8) == 0, o.source != noBody && r.IntN(50) == 0
	}
	if o.source != noBody {
		o.upload = someBytes(r)
	}
	if o.method == http.MethodHead {
		o.reply, o.framing = nil, sized
	}
	if !faultFree {
		o.fault = []fault{resetBeforeHead, resetInBody, dropConn, noFault}[pick(r, 10, 10, 2)]
	}
	return o
}

// unsafe reports whether the server must not get the request twice.
func (o *script) unsafe() bool {
	return (o.method == http.MethodPost || o.method == http.MethodPut) && !o.keyed
}
