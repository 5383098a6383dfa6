package overlap

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

// Package regexp judges each example, and tries all short paths where none is found.
func TestFindAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"/", "a", "b", "A", "(?i:a)", "[^/]+", ".*", "a?", "(a|/b)", `\b`, `\B`, "$", "(/|$)", "b{2}", `\d`}
	expression := func() string {
		text := []string{"", "^", "^/"}[random.IntN(3)]
		for range 1 + random.IntN(3) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	paths := []string{"/"}
	for i := 0; len(paths[i]) < 5; i++ {
		for _, c := range "/abA1" {
			paths = append(paths, paths[i]+string(c))
		}
	}
	outcomes := map[bool]int{}
	for range 500 {
		a, b, not := expression(), expression(), expression()
		ra, rb, rnot := regexp.MustCompile(a), regexp.MustCompile(b), regexp.MustCompile(not)
		fits := func(path string) bool { return ra.MatchString(path) && rb.MatchString(path) && !rnot.MatchString(path) }
		example, possible := Find([]*Pattern{MustCompile(a), MustCompile(b)}, []*Pattern{MustCompile(not)})
		outcomes[possible]++
		if possible && (!fits(example) || !MustCompile(a).MayBegin(example)) {
			t.Errorf("%s and %s but not %s: %q is no example", a, b, not, example)
		}
		lead := strings.ToLower(MustCompile(a).Lead())
		for _, path := range paths {
			if ra.MatchString(path) && !strings.HasPrefix(strings.ToLower(path), lead) {
				t.Fatalf("%s matches %q, which does not begin with %q", a, path, lead)
			}
			if !possible && fits(path) {
				t.Fatalf("%s and %s but not %s: missed %q", a, b, not, path)
			}
		}
	}
	if outcomes[true] < 50 || outcomes[false] < 50 {
		t.Errorf("the cases are lopsided: %v", outcomes)
	}
}

func TestIntricatePatternsMayOverlap(t *testing.T) {
	if path, possible := Find([]*Pattern{MustCompile(`^/[ab]*a[ab]{40}$`), MustCompile(`c$`)}, nil); path != "" || !possible {
		t.Errorf("got %q, %t", path, possible)
	}
}

func TestMayBegin(t *testing.T) {
	p := MustCompile(`^/API/\d|^/b`)
	for text, want := range map[string]bool{"/api": true, "/api/1/x": true, "/bc": true, "/apis": false, "/c": false} {
		if p.MayBegin(text) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}
