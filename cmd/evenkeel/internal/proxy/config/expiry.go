package config

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"time"
)

// noteExpiry records when the files of an authority and of a chain stop working. A
// chain ends with its first certificate to expire, and a set of authorities with its last.
func (m *Material) noteExpiry(caFile string, ca []byte, chainFile string, chain []byte) {
	if m.Expiry == nil {
		m.Expiry = map[string]time.Time{}
	}
	if ends := notAfters(ca); ends != nil {
		m.Expiry[caFile] = slices.MaxFunc(ends, time.Time.Compare)
	}
	if ends := notAfters(chain); ends != nil {
		m.Expiry[chainFile] = slices.MinFunc(ends, time.Time.Compare)
	}
}

func notAfters(text []byte) (ends []time.Time) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			ends = append(ends, cert.NotAfter)
		}
	}
	return ends
}

// Expiry gives, for each file of certificates as it was loaded, when it stops working.
func (c Certificates) Expiry() map[string]time.Time {
	all := map[string]time.Time{}
	for _, m := range c {
		maps.Copy(all, m.Expiry)
	}
	return all
}

// A Lapse is a file of certificates that is not valid at some time.
type Lapse struct {
	File  string
	Fault string // It continues a sentence that begins with the file.
	place Place
}

func (l Lapse) Error() string { return fmt.Sprintf("%s: %q %s", l.place, l.File, l.Fault) }

func (m Material) lapses(t *TLS, now time.Time) (all []Lapse) {
	const layout = "2006-01-02 15:04:05 UTC"
	for _, file := range slices.Sorted(maps.Keys(m.Expiry)) {
		if end := m.Expiry[file]; now.After(end) {
			all = append(all, Lapse{file, "expired on " + end.UTC().Format(layout) + "; renew it", t.place})
		}
	}
	if m.Config != nil && m.Config.Certificates != nil {
		if leaf := m.Config.Certificates[0].Leaf; leaf != nil && now.Before(leaf.NotBefore) {
			all = append(all, Lapse{t.Cert, "is not valid until " + leaf.NotBefore.UTC().Format(layout) + "; wait, or check the clock", t.place})
		}
	}
	return all
}

// Lapses lists each file that is not valid now, once.
func (c Certificates) Lapses(now time.Time) (all []Lapse) {
	for t, m := range c {
		all = append(all, m.lapses(t, now)...)
	}
	slices.SortFunc(all, func(a, b Lapse) int { return cmp.Or(cmp.Compare(a.File, b.File), a.place.Line-b.place.Line) })
	return slices.CompactFunc(all, func(a, b Lapse) bool { return a.File == b.File })
}

// Renew reads the files of c, to take the place of inForce. A file that is not valid
// now is an error, unless what is in force from it is not either. If inForce are c's own,
// the result is whole even with an error: what could not be renewed stays as it was.
func (c *Config) Renew(inForce Certificates, now time.Time) (Certificates, error) {
	lapsed := map[string]bool{}
	for _, l := range inForce.Lapses(now) {
		lapsed[l.File] = true
	}
	return c.loadEach(func(t *TLS) (Material, error) {
		m, err := t.Load()
		for _, l := range m.lapses(t, now) {
			if !lapsed[l.File] {
				err = l
			}
		}
		if err == nil {
			return m, nil
		}
		m = inForce[t]
		if m.ByName != nil {
			m = m.ByName[0]
		}
		return m, err
	})
}
