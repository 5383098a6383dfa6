package pool

import (
	"slices"
	"time"
)

// topic is what a decision is about.
type topic uint8

const (
	aboutProtocol topic = iota
	aboutHTTP3
	aboutLookup
	aboutBalancing
	aboutDialing
	aboutQueue
	aboutSalvage
	aboutKeepAlive
	aboutSpread
	aboutNudges
	aboutUploads
	aboutRetries
	aboutHedging
	topics
)

var topicNames = [topics]string{
	"protocol", "http3", "lookup", "balancing", "dialing", "queue", "salvage", "keep-alive", "spread", "nudges", "uploads", "retries", "hedging",
}

// note is a decision, as it was stored when it was made.
type note struct {
	choice, reason string
	amount         time.Duration // It follows choice, unless it is zero.
	until          time.Time     // The decision holds until then, or if this is zero until the next.
}

// notes has the last note on each topic. Most origins make only one or two.
type notes []topicNote

type topicNote struct {
	topic topic
	note
}

// on returns the note on a topic, to be read or replaced before the next call.
func (all *notes) on(t topic) *note {
	i := 0
	for i < len(*all) && (*all)[i].topic < t {
		i++
	}
	if i == len(*all) || (*all)[i].topic != t {
		*all = slices.Insert(*all, i, topicNote{topic: t})
	}
	return &(*all)[i].note
}

// noteLife keeps a decision about a passing state long enough to be seen.
const noteLife = time.Second

// Decision is a choice in force, in plain words.
type Decision struct{ Topic, Choice, Reason string }

func (fx *effects) decisions() (all []Decision) {
	for _, n := range fx.notes {
		if n.choice == "" || !n.until.IsZero() && fx.now.After(n.until) {
			continue
		}
		if n.amount > 0 {
			n.choice += " " + rounded(n.amount).String()
		}
		all = append(all, Decision{topicNames[n.topic], n.choice, n.reason})
	}
	return all
}

// rounded keeps three digits of a duration.
func rounded(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}
