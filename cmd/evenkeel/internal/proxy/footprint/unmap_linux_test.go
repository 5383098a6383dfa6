package footprint

import (
	"fmt"
	"slices"
	"testing"
)

func TestOnlyUnchangedPagesOfTheProgramAreLetGo(t *testing.T) {
	var smaps string
	for i, m := range []struct {
		mode, file      string
		anonymous, swap int
	}{
		{"r-xp", "/my bin/evenkeel", 0, 0},
		{"r--p", "/my bin/evenkeel", 4, 0},
		{"r--p", "/my bin/evenkeel", 0, 4},
		{"rw-p", "/my bin/evenkeel", 0, 0},
		{"r-xp", "/lib/libc.so", 0, 0},
		{"r--p", "", 0, 0},
		{"r--p", "/my bin/evenkeel", 0, 0},
	} {
		smaps += fmt.Sprintf("%d000-%d000 %s 00000000 fe:00 7   %s\nRss: 4 kB\nAnonymous: %d kB\nSwap: %d kB\nVmFlags: rd\n",
			i+1, i+2, m.mode, m.file, m.anonymous, m.swap)
	}
	if got := cleanSpans(smaps, "/my bin/evenkeel"); !slices.Equal(got, []span{{0x1000, 0x2000}, {0x7000, 0x8000}}) {
		t.Errorf("got %x", got)
	}
}
