//go:build unix

package pool

import (
	"errors"
	"syscall"
)

// mostDescriptors stands in for a limit that is unknown or none.
const mostDescriptors = 1 << 20

func descriptorLimit() int64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return mostDescriptors
	}
	return int64(min(limit.Cur, mostDescriptors))
}

func outOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}
