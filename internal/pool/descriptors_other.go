//go:build !unix

package pool

// descriptorLimit makes the pool's share Windows's range of ephemeral ports,
// which runs out before handles do.
func descriptorLimit() int64 { return 2 * 16384 }
