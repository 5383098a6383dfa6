package telemetry

import (
	"bufio"
	"encoding/json"
	"io"
	"sync/atomic"
	"time"
)

const (
	// logBacklog is how many lines may wait for a slow disk or pipe. Further
	// ones are dropped and counted, so that the log cannot hold requests up.
	logBacklog = 4096
	// logPause gathers lines, so that a busy proxy writes many at a time.
	logPause = 5 * time.Millisecond
	// logCloseWait bounds the wait for a reader that has stopped reading.
	logCloseWait = 2 * time.Second
)

// AccessLog writes entries as lines of JSON.
type AccessLog struct {
	lines   chan *Entry
	outputs chan io.WriteCloser
	stop    chan struct{}
	done    chan struct{}
	dropped atomic.Uint64
}

// NewAccessLog returns a log that has no output yet.
func NewAccessLog() *AccessLog {
	l := &AccessLog{
		lines:   make(chan *Entry, logBacklog),
		outputs: make(chan io.WriteCloser, 1),
		stop:    make(chan struct{}),
		done:    make(chan struct{}),
	}
	go l.run() // It runs until Close.
	return l
}

// SetOutput closes the last output and writes to out from now on. One
// goroutine at a time may call it.
func (l *AccessLog) SetOutput(out io.WriteCloser) {
	select {
	case unused := <-l.outputs:
		unused.Close()
	default:
	}
	l.outputs <- out
}

// Add never blocks. The entry must not change afterwards.
func (l *AccessLog) Add(e *Entry) {
	select {
	case l.lines <- e:
	default:
		l.dropped.Add(1)
	}
}

// Close writes the lines that wait.
func (l *AccessLog) Close() {
	close(l.stop)
	select {
	case <-l.done:
	case <-time.After(logCloseWait):
	}
}

func (l *AccessLog) run() {
	defer close(l.done)
	var out io.WriteCloser
	buffer := bufio.NewWriterSize(nil, 64<<10)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	replace := func(next io.WriteCloser) {
		if out != nil {
			out.Close()
		}
		out = next
	}
	write := func(first *Entry) {
		select {
		case next := <-l.outputs:
			replace(next)
		default:
		}
		buffer.Reset(out)
		count := 1 + len(l.lines)
		err := encoder.Encode(first)
		for range count - 1 {
			if e := <-l.lines; err == nil {
				err = encoder.Encode(e)
			}
		}
		if err != nil || buffer.Flush() != nil {
			l.dropped.Add(uint64(count))
			encoder = json.NewEncoder(buffer) // An encoder keeps its first error.
			encoder.SetEscapeHTML(false)
		}
	}
	for {
		select {
		case next := <-l.outputs:
			replace(next)
		case e := <-l.lines:
			write(e)
			time.Sleep(logPause)
		case <-l.stop:
			if len(l.lines) > 0 {
				write(<-l.lines)
			}
			if len(l.outputs) > 0 {
				replace(<-l.outputs)
			}
			replace(nil)
			return
		}
	}
}
