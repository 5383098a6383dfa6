package policy

import (
	"hash/maphash"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// A limit keeps 65,536 buckets at most, in about 1.3 MiB. docs/routing.md says so.
const (
	bucketSets = 8192
	setSize    = 8
)

// clientBuckets are a token bucket for each client, in bounded memory. A hash
// that callers cannot foresee puts a client in a small set, where a newcomer
// takes the place of the fullest bucket. A full one holds no information, and
// the clients that are being held back are the last to be forgotten.
type clientBuckets struct {
	seed  maphash.Seed
	began time.Time
	sets  map[uint16]*[setSize]clientBucket
}

type clientBucket struct {
	client uint64
	// fullAt is when the bucket will be full, on a clock that counts the tokens
	// that a bucket could have earned since the limit began.
	fullAt float64
}

func newClientBuckets() *clientBuckets {
	return &clientBuckets{seed: maphash.MakeSeed(), sets: map[uint16]*[setSize]clientBucket{}}
}

// take takes a token, or says how many are lacking. now never goes back.
func (c *clientBuckets) take(now time.Time, client string, limit config.RateLimit) (lacking float64) {
	if c.began.IsZero() {
		c.began = now
	}
	b := c.bucket(maphash.String(c.seed, client))
	clock := now.Sub(c.began).Seconds() * limit.PerSecond
	used := max(b.fullAt-clock, 0) + 1
	const rounding = 1e-3
	if lacking := used - float64(limit.Burst); lacking > rounding {
		return lacking
	}
	b.fullAt = clock + used
	return 0
}

func (c *clientBuckets) bucket(client uint64) *clientBucket {
	index := uint16(client % bucketSets)
	set := c.sets[index]
	if set == nil {
		set = new([setSize]clientBucket)
		c.sets[index] = set
	}
	fullest := &set[0]
	for i := range set {
		if set[i].client == client {
			return &set[i]
		}
		if set[i].fullAt < fullest.fullAt {
			fullest = &set[i]
		}
	}
	*fullest = clientBucket{client: client}
	return fullest
}
