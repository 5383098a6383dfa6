package admit

import "time"

const (
	// maxLikelySilence is the most doubtful silence that one lap overlooks. It is
	// the turns of 15 jobs or more. A few very costly handlers among many cheap
	// ones look the same as jobs, but in overload they pile up past any bound.
	maxLikelySilence = 300 * time.Millisecond

	// Requests may take requestShare times the CPU that background jobs take,
	// before their time counts as a queue. Jobs use whatever is left, so refusing
	// sooner would only move CPU from the requests to the jobs.
	requestShare = 2

	// maxAllowance bounds that time, for the same reason as maxLikelySilence.
	maxAllowance = 200 * time.Millisecond
)

// A stopwatch times laps, and tells the part that requests and handshakes caused
// from the part that would be there without them. Its owner's mutex guards it.
type stopwatch struct {
	activity *activity
	cpu      func() time.Duration // the process's CPU time so far, for each processor

	start     time.Time
	silence   silence       // the total at start
	cpuStart  time.Duration // cpu() at start
	allowance time.Duration // that of the lap that led straight into this one
}

// A lapTime is the measure of a lap, or of the part of it that has passed.
type lapTime struct {
	length    time.Duration
	own       time.Duration // the part of length that went to requests and handshakes
	paused    time.Duration // the part of length that went to nothing; set when the lap ends
	allowance time.Duration // the part of own that is their fair share beside background jobs
}

// wait is the delay that refusals could remove. It is negative while some of the
// allowance is left.
func (l lapTime) wait() time.Duration { return l.own - l.allowance }

// restart begins a lap after a pause.
func (s *stopwatch) restart(now time.Time) {
	s.start, s.silence, s.cpuStart, s.allowance = now, s.activity.mark(now), s.cpu(), 0
}

// read measures the current lap so far.
func (s *stopwatch) read(now time.Time) lapTime { return s.measure(now, s.activity.mark(now)) }

func (s *stopwatch) measure(now time.Time, total silence) lapTime {
	length := now.Sub(s.start)
	silent := total.certain - s.silence.certain + min(total.likely-s.silence.likely, maxLikelySilence)
	return lapTime{length: length, own: max(0, length-silent), allowance: s.allowance}
}

// lap ends the current lap and begins the next.
func (s *stopwatch) lap(now time.Time) lapTime {
	total, cpu := s.activity.mark(now), s.cpu()
	l := s.measure(now, total)
	// A silence in which the process used no CPU was not a job's. It was a pause,
	// such as a quota imposes, and more requests would only make it longer.
	jobs := max(0, min(l.length, cpu-s.cpuStart)-l.own)
	l.paused = l.length - l.own - jobs
	l.allowance = min(requestShare*jobs, maxAllowance)
	s.start, s.silence, s.cpuStart, s.allowance = now, total, cpu, l.allowance
	return l
}
