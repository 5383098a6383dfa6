//go:build !unix

package admit

// Here a pipe cannot be waited on through the poller, so the marker only yields.
type pipe struct{}

func openPipe() *pipe { return nil }

func (*pipe) echo() bool { return false }
