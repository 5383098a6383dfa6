package h1wire

import "strings"

// maxSpellings bounds the work of finding a name's spelling.
const maxSpellings = 64

// A Spelling holds the names of a head's fields that were not sent in canonical
// case, so that a proxy can pass them on as they came. A name is tied to the
// values that came with it: a field that the proxy has replaced is the proxy's
// own, and a peer cannot hide it from a careless server by respelling it.
type Spelling struct{ names []spelt }

type spelt struct {
	name  string
	first *string // It is the first of the field's values.
}

// add keeps the name of a field whose first value is at first.
func (s *Spelling) add(name string, first *string, fields int) {
	if s.names == nil {
		s.names = make([]spelt, 0, min(fields, maxSpellings))
	}
	if len(s.names) < maxSpellings {
		s.names = append(s.names, spelt{name, first})
	}
}

// moved follows a field whose values have been copied to make room for another.
func (s *Spelling) moved(from, to *string) {
	for i := range s.names {
		if s.names[i].first == from {
			s.names[i].first = to
		}
	}
}

// Of is the name to write for a canonical key that has at least one value. Some
// WebSocket peers know only the spelling of RFC 6455, so that is always used.
func (s *Spelling) Of(key string, values []string) string {
	if rest, ok := strings.CutPrefix(key, "Sec-Websocket-"); ok {
		return "Sec-WebSocket-" + rest
	}
	for _, kept := range s.names {
		if kept.first == &values[0] && strings.EqualFold(kept.name, key) {
			return kept.name
		}
	}
	return key
}
