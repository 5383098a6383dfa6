//go:build !linux

package sock

// LowWaterSetter returns nil, since no mark can be set here.
func (c *Conn) LowWaterSetter() func(bytes int) { return nil }

func belowMark(uintptr) bool { return false }
