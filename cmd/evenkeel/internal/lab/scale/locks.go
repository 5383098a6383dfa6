package scale

import (
	"path"
	"runtime"
	"strings"
)

// lockWaits sums the mutex profile by holder, for locks that were held on behalf
// of a request. The runtime's own locks are left out.
func lockWaits() map[string]int64 {
	var records []runtime.BlockProfileRecord
	n, ok := runtime.MutexProfile(nil)
	for !ok {
		records = make([]runtime.BlockProfileRecord, 2*n)
		n, ok = runtime.MutexProfile(records)
	}
	waits := map[string]int64{}
	for _, r := range records[:n] {
		var stack []string
		for frames, more := runtime.CallersFrames(r.Stack()), true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			stack = append(stack, frame.Function)
		}
		if holder := holderOf(stack); holder != "" {
			waits[holder] += r.Count
		}
	}
	return waits
}

// holderOf names the function that unlocked a mutex, unless the lock was the
// runtime's or the stack is that of a timer or a dial, which no request runs on.
func holderOf(stack []string) (holder string) {
	if !strings.Contains(stack[0], "sync.") {
		return ""
	}
	for _, function := range stack {
		if holder == "" && !strings.Contains(function, "sync.") {
			holder = path.Base(function)
		}
		// net/http does a request's work on its conn's goroutine.
		if strings.HasSuffix(function, "(*caller).fetch") || strings.HasSuffix(function, ".readLoop") {
			return holder
		}
	}
	return ""
}
