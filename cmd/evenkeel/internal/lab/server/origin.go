package server

import (
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// NumberHeader carries a request's number, by which [Origin] knows a repeat.
const NumberHeader = "Lab-Number"

// Behavior says how [Origin] answers. It reads the whole request, waits, and
// sends status 200. Like many real handlers, it does not notice a cancel.
type Behavior struct {
	// ReplyBytes is the length of each reply's body.
	ReplyBytes int
	// Every reply takes between ThinkMin and ThinkMax, evenly spread.
	ThinkMin, ThinkMax time.Duration
	// A SlowShare of them take SlowBy more.
	SlowShare float64
	SlowBy    time.Duration
	// FirstSiteFactor, if not zero, multiplies those times at the first site.
	FirstSiteFactor float64
	// From HoldFrom until HoldUntil, counted from the run's start, no reply
	// leaves. Those that were held leave at the end.
	HoldFrom, HoldUntil time.Duration
}

// Origin is the tier that most scenarios call.
var Origin = NewTier("server", func(b Behavior, site *Site) error {
	site.Server.Handler = newOrigin(b, site)
	return nil
})

type origin struct {
	Behavior
	site         *Site
	chunk        []byte
	length, kind []string // These header values are made once, and shared by all replies.

	mu   sync.Mutex // It guards the fields below.
	rng  *rand.Rand
	seen map[string]bool
}

func newOrigin(b Behavior, site *Site) *origin {
	return &origin{
		Behavior: b,
		site:     site,
		chunk:    make([]byte, min(b.ReplyBytes, 256<<10)),
		length:   []string{strconv.Itoa(b.ReplyBytes)},
		kind:     []string{"application/octet-stream"},
		rng:      rand.New(rand.NewPCG(1, uint64(site.Index))), // A fixed seed gives every contender the same faults.
		seen:     map[string]bool{},
	}
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if number := r.Header[NumberHeader]; len(number) > 0 {
		o.countRepeat(number[0])
	}
	if r.ContentLength != 0 && o.consume(r.Body) != io.EOF {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	time.Sleep(o.think())
	if o.HoldUntil > 0 {
		if now := o.site.Elapsed(); now >= o.HoldFrom {
			time.Sleep(o.HoldUntil - now)
		}
	}
	h := w.Header()
	h["Content-Length"], h["Content-Type"] = o.length, o.kind
	for left := o.ReplyBytes; left > 0; left -= len(o.chunk) {
		if _, err := w.Write(o.chunk[:min(left, len(o.chunk))]); err != nil {
			return
		}
	}
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// consume counts a body as it comes, so that one which never ends is counted too.
func (o *origin) consume(body io.Reader) error {
	buf := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buf)
	for {
		n, err := body.Read(buf[:])
		o.site.shared.bodyBytes.Add(int64(n))
		if err != nil {
			return err
		}
	}
}

func (o *origin) countRepeat(number string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.seen[number] {
		o.site.shared.repeats.Add(1)
	}
	o.seen[number] = true
}

// think draws the time that one reply takes.
func (o *origin) think() time.Duration {
	if o.ThinkMax == 0 && o.SlowShare == 0 {
		return 0
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	d := o.ThinkMin + time.Duration(o.rng.Float64()*float64(o.ThinkMax-o.ThinkMin))
	if o.rng.Float64() < o.SlowShare {
		d += o.SlowBy
	}
	if o.site.Index == 0 && o.FirstSiteFactor != 0 {
		d = time.Duration(float64(d) * o.FirstSiteFactor)
	}
	return d
}
