package config

import (
	"crypto/sha256"
	"slices"
)

// decodeServerTLS reads one certificate, or a list from which callers choose by name.
func decodeServerTLS(n node) *TLS {
	var all []*TLS
	n.items(func(n node) {
		t := &TLS{server: true, place: n.place()}
		n.fields(
			required("cert", value(&t.Cert, n.d.path)),
			required("key", value(&t.Key, n.d.path)),
			optional("client_ca", value(&t.CA, n.d.path)),
		)
		all = append(all, t)
	})
	if len(all) == 0 {
		return nil
	}
	if len(all) > 1 {
		all[0].Others = all[1:]
	}
	return all[0]
}

// authorities lists each client_ca of a listener's certificates once.
func (t *TLS) authorities() (files []string) {
	if t == nil {
		return nil
	}
	for _, each := range append([]*TLS{t}, t.Others...) {
		if each.CA != "" && !slices.Contains(files, each.CA) {
			files = append(files, each.CA)
		}
	}
	return files
}

// join gives the material of a listener's first certificate that of the others.
func (loaded Certificates) join(t *TLS) {
	if t == nil || t.Others == nil {
		return
	}
	m := loaded[t]
	m.ByName = []Material{m}
	for _, other := range t.Others {
		m.ByName = append(m.ByName, loaded[other])
	}
	// Where the authorities differ, the certificates' names decide who is accepted.
	mixed := slices.ContainsFunc(m.ByName, func(other Material) bool { return other.PeerSum != m.PeerSum })
	for _, other := range m.ByName[1:] {
		m.Sum = sha256.Sum256(append(m.Sum[:], other.Sum[:]...))
	}
	if mixed {
		m.PeerSum = m.Sum
	}
	loaded[t] = m
}
