package tune

import (
	"encoding/binary"
	"net/netip"
)

// An Affinity is the hash of a request's key, or zero if it has none. It is the same
// in every process, so that all the clients of a fleet agree on a key's address.
type Affinity uint64

// AffinityOf hashes a key by FNV-1a. The empty key is none.
func AffinityOf(key string) Affinity {
	if key == "" {
		return 0
	}
	hash := uint64(14695981039346656037)
	for i := range len(key) {
		hash = (hash ^ uint64(key[i])) * 1099511628211
	}
	return Affinity(max(hash, 1))
}

// Score ranks an address for the key, which goes to the highest. A score does not
// depend on the other addresses, so one that comes or goes moves only its own keys.
func (k Affinity) Score(addr netip.AddrPort) uint64 {
	ip := addr.Addr().As16()
	score := scramble(uint64(k) ^ uint64(addr.Port()))
	score = scramble(score ^ binary.BigEndian.Uint64(ip[:8]))
	return scramble(score ^ binary.BigEndian.Uint64(ip[8:]))
}

// scramble is the last step of SplitMix64, after which each bit depends on all.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
