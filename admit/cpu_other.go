//go:build !unix

package admit

import "time"

var processStart = time.Now()

// cpuTime assumes that nothing pauses the process, so that a busy one uses CPU as
// fast as the clock runs.
func cpuTime() time.Duration { return time.Since(processStart) }
