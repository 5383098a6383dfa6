// Package leaktest fails a package's tests if they leave goroutines behind.
package leaktest

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// exitTime is how long goroutines get to end after the last test. Only a leak
// waits for all of it, so it can be generous to a busy machine.
const exitTime = 10 * time.Second

// Main runs the tests and exits. Call it from TestMain.
func Main(m *testing.M) {
	if status := m.Run(); status != 0 {
		os.Exit(status)
	}
	for deadline := time.Now().Add(exitTime); ; time.Sleep(10 * time.Millisecond) {
		stacks := otherGoroutines()
		if len(stacks) == 0 {
			os.Exit(0)
		}
		if time.Now().After(deadline) {
			fmt.Fprintf(os.Stderr, "these goroutines outlived the tests:\n\n%s\n", strings.Join(stacks, "\n\n"))
			os.Exit(1)
		}
	}
}

// otherGoroutines returns the stacks of all goroutines but the caller's, which
// the runtime lists first, and the signal handler that fuzzing starts for good.
func otherGoroutines() []string {
	dump := make([]byte, 1<<20)
	stacks := strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")
	return slices.DeleteFunc(stacks[1:], func(stack string) bool { return strings.Contains(stack, "os/signal.") })
}
