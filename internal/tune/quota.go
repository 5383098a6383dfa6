package tune

import "time"

const (
	// Below leastQuota, two conns could end at the same count by chance, and
	// replacing conns early would cost more handshakes than it saves retries.
	leastQuota = 64
	// quotaLife bounds the harm of a wrong or outdated quota.
	quotaLife = 10 * time.Minute
)

// Quota learns how many requests a server allows on one conn. Those in flight
// when it is reached are turned away, and wait for a new conn.
type Quota struct {
	last, learned int
	learnedAt     time.Time
}

// Ended records how many requests a server had taken when it ended a conn.
func (q *Quota) Ended(now time.Time, taken int) {
	if taken == q.last && taken >= leastQuota {
		q.learned, q.learnedAt = taken, now
	}
	q.last = taken
}

// Near reports whether a conn that has carried so many requests is due for
// replacement. The last quarter is for the time that a dial takes.
func (q *Quota) Near(now time.Time, carried int) bool {
	return q.learned > 0 && carried >= q.learned-q.learned/4 && now.Sub(q.learnedAt) < quotaLife
}
