package status

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A Recent covers the present slot and those before it: 25 to 30 s. That is long
	// enough to open the page after an alert, and short enough to see a fix work.
	slotSeconds, slots = 5, 6

	// Times are kept in units of 2^unitBits ns, 66 µs, with four buckets to each
	// doubling. That is within an eighth, up to nine minutes.
	unitBits, buckets = 16, 88

	// statusCallerGone is the proxy's status for a request that was given up.
	statusCallerGone = 499
)

// Recent counts the requests that have ended lately. The zero value is ready, and
// small until it is used. A request that went well takes no lock.
type Recent struct{ slots [slots]atomic.Pointer[slot] }

type slot struct {
	number  int64 // It is the Unix time, in slots.
	classes [classes]atomic.Uint32
	times   [buckets]atomic.Uint32

	mu     sync.Mutex // It guards faults.
	faults map[Fault]Occurrences
}

// Class is a column of the status mix.
type Class uint8

// Failed is a 5xx, or a reply of any status that the upstream broke off.
const (
	OK Class = iota
	Redirected
	Refused
	GivenUp
	Failed
	classes
)

// Fault is a way for a request to go wrong.
type Fault struct {
	Status int
	// Reason and Meaning are empty for a reply of the upstream's own.
	Reason, Meaning string
	// Own says that the proxy answered before it turned to an upstream.
	Own bool
}

// Request is how one request ended.
type Request struct {
	Fault
	Ended time.Time
	Took  time.Duration
	Addr  netip.AddrPort // It may be zero.
	Err   error          // It may be nil.
}

// Occurrences are those of one fault, with the address and error of the latest.
type Occurrences struct {
	Fault
	Count int
	Addr  netip.AddrPort
	Err   error
}

func (f Fault) class() Class {
	if f.Status == statusCallerGone {
		return GivenUp
	}
	return [...]Class{OK, OK, OK, Redirected, Refused, Failed}[min(f.Status/100, 5)]
}

// Add counts a request.
func (r *Recent) Add(req *Request) {
	s := r.slotAt(req.Ended.Unix() / slotSeconds)
	class := req.class()
	s.classes[class].Add(1)
	if req.Status != http.StatusSwitchingProtocols { // A tunnel lasts as long as its users like.
		s.times[bucketOf(req.Took)].Add(1)
	}
	if req.Reason == "" && class != Failed {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faults == nil {
		s.faults = map[Fault]Occurrences{}
	}
	s.faults[req.Fault] = Occurrences{req.Fault, s.faults[req.Fault].Count + 1, req.Addr, req.Err}
}

func (r *Recent) slotAt(number int64) *slot {
	place := &r.slots[uint64(number)%slots]
	for {
		s := place.Load()
		if s != nil && s.number == number {
			return s
		}
		place.CompareAndSwap(s, &slot{number: number})
	}
}

func bucketOf(d time.Duration) int {
	units := uint64(max(d, 0)) >> unitBits
	shift := max(bits.Len64(units)-3, 0)
	return min(4*shift+int(units>>shift), buckets-1)
}

// middleOf is the time that stands for a bucket.
func middleOf(bucket int) time.Duration {
	shift := max(bucket/4-1, 0)
	return time.Duration(2*(bucket-4*shift)+1) << (shift + unitBits - 1)
}

// Traffic is the sum of a Recent.
type Traffic struct {
	Requests    int
	Classes     [classes]int
	Median, P99 time.Duration // They are zero if no request was timed.
	Faults      []Occurrences // The commonest comes first.
}

// Sum adds up what has ended lately.
func (r *Recent) Sum(now time.Time) (t Traffic) {
	var times [buckets]int
	var timed int
	faults := map[Fault]Occurrences{}
	last := now.Unix() / slotSeconds
	for number := last - slots + 1; number <= last; number++ {
		s := r.slots[uint64(number)%slots].Load()
		if s == nil || s.number != number {
			continue
		}
		for class := range s.classes {
			n := int(s.classes[class].Load())
			t.Classes[class] += n
			t.Requests += n
		}
		for bucket := range s.times {
			n := int(s.times[bucket].Load())
			times[bucket] += n
			timed += n
		}
		s.mu.Lock()
		for fault, o := range s.faults {
			o.Count += faults[fault].Count
			faults[fault] = o
		}
		s.mu.Unlock()
	}
	t.Median, t.P99 = quantile(&times, timed, 0.5), quantile(&times, timed, 0.99)
	t.Faults = slices.SortedFunc(maps.Values(faults), func(a, b Occurrences) int {
		return cmp.Or(b.Count-a.Count, a.Status-b.Status, cmp.Compare(a.Reason, b.Reason))
	})
	return t
}

func quantile(times *[buckets]int, timed int, q float64) time.Duration {
	left := int(math.Ceil(q * float64(timed)))
	for bucket, n := range times {
		left -= n
		if n > 0 && left <= 0 {
			return middleOf(bucket)
		}
	}
	return 0
}

// Share is that of the requests which are of a class, from 0 to 1.
func (t Traffic) Share(c Class) float64 { return float64(t.Classes[c]) / float64(max(t.Requests, 1)) }
