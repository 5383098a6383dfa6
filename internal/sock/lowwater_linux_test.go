package sock

import (
	"errors"
	"io"
	"os"
	"testing"
	"time"
)

func TestReadAfterEmptyingWaitsForTheMarkOrTheEnd(t *testing.T) {
	c, far := socketPair(t)
	setMark := c.LowWaterSetter()
	if setMark == nil {
		t.Skip("this kernel is too old for a low-water mark")
	}
	expect := func(sent, want string, wantErr error, patience time.Duration) {
		t.Helper()
		_, _ = io.WriteString(far, sent)
		_ = c.SetReadDeadline(time.Now().Add(patience))
		got := make([]byte, 100)
		if n, err := c.Read(got); string(got[:n]) != want || !errors.Is(err, wantErr) {
			t.Fatalf("read %q and %v, want %q and %v", got[:n], err, want, wantErr)
		}
	}
	setMark(4)
	expect("full", "full", nil, time.Minute)
	expect("ha", "", os.ErrDeadlineExceeded, 20*time.Millisecond)
	setMark(1)
	expect("", "ha", nil, time.Minute)
	setMark(4)
	_, _ = io.WriteString(far, "x")
	far.Close()
	expect("", "x", nil, time.Minute)
	expect("", "", io.EOF, time.Minute)
}
