package evenkeel

import (
	"strconv"
	"time"

	"evenkeel.example/evenkeel/internal/message"
)

// A deadline that has ended nothing after lapse is not one: some detached
// contexts still report that of the context that they were made from.
const lapse = 250 * time.Millisecond

// due is when the caller will stop waiting, or zero if that is not known.
func (c *call) due() (due time.Time) {
	if deadline, ok := c.ctx.Deadline(); ok {
		due = sooner(due, deadline)
	}
	if c.proxied != nil {
		due = sooner(due, c.proxied.Due)
	}
	return due
}

// sooner is the earlier of two deadlines, of which either may be zero for none.
func sooner(due, other time.Time) time.Time {
	if other.IsZero() || !due.IsZero() && due.Before(other) || time.Since(other) >= lapse {
		return due
	}
	return other
}

// millisLeft is what an attempt tells the server of its deadline, or zero for
// nothing. It is rounded up, so that the server never gives up before the caller.
func (c *call) millisLeft() int64 {
	if !c.sendDeadline && (c.proxied == nil || !c.proxied.SendDeadline) {
		return 0
	}
	due := sooner(c.due(), c.attemptDue)
	if due.IsZero() {
		return 0
	}
	left := int64(max(time.Until(due)-1, 0)/time.Millisecond) + 1
	if value := message.First(c.req.Header, message.DeadlineField); value != "" {
		if given, err := strconv.ParseInt(value, 10, 64); err == nil && given > 0 {
			return min(left, given)
		}
	}
	return left
}

// callersDeadlinePassed reports whether the time is up that a caller of the proxy
// chose, who could otherwise have any address ejected.
func (c *call) callersDeadlinePassed() bool {
	return c.proxied != nil && c.proxied.CallersDue && !time.Now().Before(c.proxied.Due)
}
