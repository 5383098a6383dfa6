package debug

import (
	"fmt"
	"strconv"
	"time"
)

const (
	// slowWait is longer than a nearby connection takes to set up.
	slowWait = 50 * time.Millisecond
	// highLoss is where streams that share a connection begin to stall.
	highLoss = 0.01
	// manyEvents is the fewest dials or retries in the window that are more
	// than a pool's ordinary turnover.
	manyEvents = 10
)

// troubles says what is wrong with an origin now. Old events do not count.
func troubles(r row) []string {
	var all []string
	say := func(when bool, format string, args ...any) {
		if when {
			all = append(all, fmt.Sprintf(format, args...))
		}
	}
	now := r.Recent
	say(now.DialErrors > 0, "Dials are failing: %d in the last second.", now.DialErrors)
	say(r.Waiting > 0, "Requests are waiting for a connection: %d now.", r.Waiting)
	say(now.Shed > 0, "The CPU is overloaded: %s requests were failed early in the last second.", count(now.Shed))
	say(now.Wait >= slowWait, "A wait for a connection takes %s on average.", duration(now.Wait))
	say(now.RetriesDenied > 0, "The retry budget is spent: %d denied in the last second.", now.RetriesDenied)
	say(now.Retries >= manyEvents && 20*now.Retries >= now.Requests,
		"Attempts are failing: %d retries for %d requests in the last second.", now.Retries, now.Requests)
	opened := now.Dials - min(now.Dials, now.DialErrors)
	say(opened >= manyEvents && 5*opened >= now.Requests,
		"Connections are seldom reused: %d dials for %d requests in the last second.", now.Dials, now.Requests)
	say(r.Loss >= highLoss, "The path loses %s of packets.", percent(r.Loss))
	say(now.WindowStalls > 0, "Uploads are waiting for the server's window: %d in the last second.", now.WindowStalls)
	say(now.Failed > 0 && 100*now.Failed >= now.Requests, "Errors and 5xx replies: %s for %s requests in the last second.", count(now.Failed), count(now.Requests))
	say(r.Trouble != "", "The server: %s.", r.Trouble)
	for _, d := range r.Decisions {
		say(d.Topic == "lookup", "The lookup of its name fails: %s.", d.Reason)
	}
	for _, a := range r.Addresses {
		say(a.Trouble != "", "Address %s: %s.", a.Addr, a.Trouble)
		say(a.Trouble == "" && (a.State == "ejected" || a.State == "silent"), "Address %s is %s.", a.Addr, a.State)
	}
	return all
}

// count writes n with its thousands set apart.
func count(n uint64) string {
	if n < 1000 {
		return strconv.FormatUint(n, 10)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

func duration(d time.Duration) string {
	switch {
	case d <= 0:
		return "–"
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
