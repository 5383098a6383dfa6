package lab

import "time"

// Options are the user's choices for a run of the lab.
type Options struct {
	// Contenders names those to run. Empty means all.
	Contenders []string
	// Runs is how often each contender runs. The figures are medians.
	Runs int
	// Capacity is C, in requests a second. Zero has it measured.
	Capacity float64
	// Sweep asks for a range of conditions, in scenarios that have one.
	Sweep Setting[bool]
	// KeepSamples keeps every request of a closed loop too.
	KeepSamples bool
	// ProfileDir, if set, gets a CPU profile of each contender's caller.
	ProfileDir string

	// These overrule what a scenario defines.
	Rate, Slow, Loss               Setting[float64]
	Deadline, Duration, RTT, Think Setting[time.Duration]
	Congestion                     Setting[string]
	Seed                           Setting[uint64]
}

// A Setting is a value that the user may have given. The zero value is one
// that was not given.
type Setting[T any] struct {
	value T
	read  *bool // Copies share it. It is nil if no value was given.
}

// Given returns a setting with this value.
func Given[T any](value T) Setting[T] { return Setting[T]{value, new(bool)} }

// Or returns the given value, or else the scenario's own.
func (s Setting[T]) Or(defined T) T {
	if s.read == nil {
		return defined
	}
	*s.read = true
	return s.value
}

// Ignored reports whether a value was given and no scenario asked for it.
func (s Setting[T]) Ignored() bool { return s.read != nil && !*s.read }
