//go:build unix

package pool

import "syscall"

// mostDescriptors stands in for a limit that is unknown or none.
const mostDescriptors = 1 << 20

func descriptorLimit() int64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return mostDescriptors
	}
	return int64(min(limit.Cur, mostDescriptors))
}
