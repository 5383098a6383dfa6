package status

import (
	"fmt"
	"strconv"
	"time"
)

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func seconds(d time.Duration) string { return max(d.Round(time.Second), time.Second).String() }

// latency keeps the two digits that the buckets can tell.
func latency(d time.Duration) string {
	value, unit := d.Seconds()*1000, "ms"
	switch {
	case d <= 0:
		return "–"
	case d >= time.Second:
		value, unit = d.Seconds(), "s"
	case d >= 100*time.Millisecond:
		value = d.Round(10*time.Millisecond).Seconds() * 1000
	}
	if value < 10 {
		return fmt.Sprintf("%.1f %s", value, unit)
	}
	return fmt.Sprintf("%.0f %s", value, unit)
}

// percent never rounds a failure away, nor the last success.
func percent(share float64) string {
	switch {
	case share > 0 && share < 0.001:
		return "<0.1%"
	case share > 0 && share < 0.1 || share > 0.99 && share < 1:
		return fmt.Sprintf("%.1f%%", min(100*share, 99.9))
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}
