package altsvc

import (
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A scanner takes the pieces of RFC 9110, section 5.6, from the front of a line.
type scanner struct {
	rest   string
	failed bool // Once a piece is missing, later results mean nothing.
}

func (s *scanner) skipSpace() { s.rest = strings.TrimLeft(s.rest, " \t") }

// nextElement moves to the next element of the list, past any empty ones.
func (s *scanner) nextElement() bool {
	s.rest = strings.TrimLeft(s.rest, " \t,")
	return s.rest != ""
}

func (s *scanner) acceptEnd() bool {
	s.skipSpace()
	return s.rest == "" || s.rest[0] == ','
}

func (s *scanner) accept(c byte) bool {
	if s.rest == "" || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *scanner) expect(c byte) {
	if !s.accept(c) {
		s.failed = true
	}
}

func (s *scanner) token() string {
	n := 0
	for n < len(s.rest) && httpguts.IsTokenRune(rune(s.rest[n])) {
		n++
	}
	token := s.rest[:n]
	s.rest, s.failed = s.rest[n:], s.failed || n == 0
	return token
}

func (s *scanner) quoted() string {
	s.expect('"')
	var text strings.Builder
	for !s.accept('"') {
		s.accept('\\')
		if s.rest == "" || !httpguts.ValidHeaderFieldValue(s.rest[:1]) {
			s.failed = true
			return ""
		}
		text.WriteByte(s.rest[0])
		s.rest = s.rest[1:]
	}
	return text.String()
}

func (s *scanner) value() string {
	if strings.HasPrefix(s.rest, `"`) {
		return s.quoted()
	}
	return s.token()
}
