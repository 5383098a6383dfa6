package footprint

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapProgram lets go of the program file's pages. Start-up touches most of
// them, the lab's and the plotting library's too, and a proxy uses few of those
// again. They stay in the page cache, from which the ones in use come back.
func unmapProgram() {
	program, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return
	}
	smaps, _ := os.ReadFile("/proc/self/smaps") // without it, nothing is let go
	for _, s := range cleanSpans(string(smaps), program) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, s.start, s.end-s.start, unix.MADV_DONTNEED) // only advice
	}
}

type span struct{ start, end uintptr }

// cleanSpans lists the read-only mappings of a file that hold nothing but its
// bytes. One that a loader or a debugger has changed would lose the changes.
func cleanSpans(smaps, file string) (spans []span) {
	var (
		s     span
		clean bool
	)
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &s.start, &s.end)
			clean = err == nil && strings.HasPrefix(fields[1], "r-") && strings.HasSuffix(line, " "+file+"\n")
		case fields[0] == "Anonymous:":
			clean = clean && fields[1] == "0"
		case fields[0] == "Swap:" && clean && fields[1] == "0":
			spans = append(spans, s)
		}
	}
	return spans
}
