package config

import (
	"crypto/x509"
	"encoding/pem"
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
