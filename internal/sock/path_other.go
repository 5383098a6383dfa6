//go:build !linux

package sock

import "time"

func pathOf(uintptr) (Path, bool) { return Path{}, false }

func setUserTimeout(uintptr, time.Duration) {}

func hasUserTimeout(uintptr) bool { return false }
