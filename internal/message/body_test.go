package message

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// source is a body that is not known to be in memory, and counts its Closes.
type source struct {
	io.Reader
	closes atomic.Int32
}

func (s *source) Close() error {
	s.closes.Add(1)
	return nil
}

func streamed(text string) (*Body, *source) {
	s := &source{Reader: strings.NewReader(text)}
	return NewBody(&http.Request{Body: s}), s
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %.200v, want %.200v", got, want)
	}
}

func read(t *testing.T, r io.Reader, n int) string {
	t.Helper()
	b, err := io.ReadAll(io.LimitReader(r, int64(n)))
	equal(t, err, nil)
	return string(b)
}

func rewound(t *testing.T, b *Body) *Body {
	t.Helper()
	b, err := b.Rewind()
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestOnlyKnownTypesAreInMemory(t *testing.T) {
	for body, want := range map[io.ReadCloser]bool{
		io.NopCloser(strings.NewReader("a")):                         true,
		io.NopCloser(bytes.NewReader(nil)):                           true,
		io.NopCloser(new(bytes.Buffer)):                              true,
		io.NopCloser(iotest.OneByteReader(strings.NewReader("abc"))): false,
		&source{Reader: strings.NewReader("a")}:                      false,
	} {
		equal(t, NewBody(&http.Request{Body: body}).Open(KeepNone).InMemory(), want)
	}
	equal(t, NewBody(&http.Request{Body: http.NoBody}), nil)
}

func TestCopyIsKeptUpToItsLimit(t *testing.T) {
	for _, c := range []struct {
		keep int
		read int
		err  error
	}{{KeepNone, 0, nil}, {KeepNone, 1, ErrNotRewindable}, {KeepSome, KeepSome, nil}, {KeepSome, KeepSome + 1, ErrNotRewindable}} {
		text := strings.Repeat("0123456", KeepSome)
		b, s := streamed(text)
		first := b.Open(c.keep)
		read(t, first, c.read)
		b, err := b.Rewind()
		if equal(t, err, c.err); err == nil {
			_, err = first.Read(make([]byte, 1))
			equal(t, err, ErrAbandoned)
			second := b.Open(KeepNone)
			equal(t, read(t, second, len(text)+1), text)
			second.Done()
			b.Close()
		}
		equal(t, s.closes.Load(), 1)
	}
}

func TestBodyThatFailedIsNotSentAgain(t *testing.T) {
	fault := errors.New("fault")
	b := NewBody(&http.Request{Body: io.NopCloser(iotest.ErrReader(fault))})
	_, err := b.Open(KeepSome).Read(make([]byte, 1))
	equal(t, err, fault)
	_, err = b.Rewind()
	equal(t, err, ErrNotRewindable)
}

func TestGetBodyReplacesOnlyATouchedBody(t *testing.T) {
	first, fault := &source{Reader: strings.NewReader("first")}, errors.New("gone")
	var next io.ReadCloser = &source{Reader: strings.NewReader("second")}
	b := NewBody(&http.Request{Body: first, GetBody: func() (body io.ReadCloser, err error) {
		if body, next = next, nil; body == nil {
			err = fault
		}
		return body, err
	}})
	b.Open(KeepSome)
	equal(t, read(t, rewound(t, b).Open(KeepSome), 2), "fi")
	b = rewound(t, b)
	equal(t, first.closes.Load(), 1)
	equal(t, read(t, b.Open(KeepSome), 10), "second")
	_, err := b.Rewind()
	equal(t, err, fault)
}

func TestReadThatOutlivesItsAttemptFeedsTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := io.Pipe()
		b := NewBody(&http.Request{Body: from})
		first, ended := b.Open(KeepNone), make(chan error, 1)
		go func() {
			_, err := first.Read(make([]byte, 4))
			ended <- err
		}()
		synctest.Wait()
		second := rewound(t, b).Open(KeepNone)
		go func() {
			_, err := io.WriteString(to, "late bytes")
			to.CloseWithError(err)
		}()
		equal(t, read(t, second, 100), "late bytes")
		equal(t, <-ended, ErrAbandoned)
	})
}

// slowly takes a second over each Read, and Close does not hurry it.
type slowly struct{ io.Reader }

func (s slowly) Read(p []byte) (int, error) {
	time.Sleep(time.Second)
	return s.Reader.Read(p)
}

func TestGetBodyWaitsForTheLastReadOfWhatItMayRewind(t *testing.T) {
	for _, patience := range []time.Duration{time.Hour, time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			file := strings.NewReader("whole")
			req := (&http.Request{Body: io.NopCloser(slowly{file}), GetBody: func() (io.ReadCloser, error) {
				_, err := file.Seek(0, io.SeekStart)
				return io.NopCloser(slowly{file}), err
			}}).WithContext(ctx)
			b := NewBody(req)
			var old sync.WaitGroup
			defer old.Wait()
			first := b.Open(KeepNone)
			old.Go(func() { _, _ = first.Read(make([]byte, 2)) })
			time.Sleep(time.Microsecond)
			synctest.Wait()
			if b, err := b.Rewind(); patience < time.Second {
				equal(t, err, context.DeadlineExceeded)
			} else {
				equal(t, read(t, b.Open(KeepNone), 10), "whole")
			}
		})
	}
}

// incoming is like a server's request body, whose Close waits for the client.
type incoming struct{ client, closed chan struct{} }

func (in incoming) Read([]byte) (int, error) {
	<-in.client
	return 0, io.ErrUnexpectedEOF
}

func (in incoming) Close() error {
	<-in.client
	close(in.closed)
	return nil
}

func TestStalledSourceHoldsUpNeitherAResponseNorAnError(t *testing.T) {
	for name, end := range map[string]func(*Body, *Reader){
		"response":          func(b *Body, r *Reader) { r.Done(); b.Settle() },
		"response mid-Read": func(b *Body, r *Reader) { stall(r); r.Done(); b.Settle() },
		"error mid-Read":    func(b *Body, r *Reader) { stall(r); b.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in := incoming{make(chan struct{}), make(chan struct{})}
				time.AfterFunc(time.Hour, func() { close(in.client) })
				b, start := NewBody(&http.Request{Body: in}), time.Now()
				end(b, b.Open(KeepNone))
				equal(t, time.Since(start), 0)
				<-in.closed
			})
		})
	}
}

func stall(r *Reader) {
	go func() { _, _ = r.Read(make([]byte, 1)) }()
	synctest.Wait()
}

func TestSourceIsClosedOnceNothingCanWantIt(t *testing.T) {
	b, s := streamed("text")
	r, told := b.Open(KeepSome), 0
	b.AfterClose(func() { told++ })
	b.Settle()
	equal(t, s.closes.Load(), 0)
	r.Done()
	equal(t, told, 1)
	r.Done()
	b.Close()
	b.AfterClose(func() { told++ })
	equal(t, s.closes.Load(), 1)
	equal(t, told, 2)
}

func TestPeekLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := streamed("short")
		have, whole := b.Peek(t.Context(), 100, time.Second)
		equal(t, have == 5 && whole, true)
		equal(t, read(t, b.Open(KeepNone), 100), "short")

		b = NewBody(&http.Request{Body: io.NopCloser(slowly{iotest.OneByteReader(strings.NewReader("slow"))})})
		have, whole = b.Peek(t.Context(), 100, 2500*time.Millisecond)
		equal(t, have == 2 && !whole, true)
		equal(t, read(t, b.Open(KeepNone), 100), "slow")
		sent, whole := b.Sent()
		equal(t, sent == 4 && whole, true)
	})
}

func TestFileIsHandedOverOnlyIfNothingNeedsItsReads(t *testing.T) {
	f, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	open := func() (*Body, *Reader) {
		b := NewBody(&http.Request{Body: io.NopCloser(f)})
		return b, b.Open(KeepNone)
	}
	b, r := open()
	equal(t, r.File(), f)
	_, err = b.Rewind()
	equal(t, err, ErrNotRewindable)

	_, r = open()
	r.Watch()
	equal(t, r.File(), nil)
	_, r = open()
	read(t, r, 1)
	equal(t, r.File(), nil)
}
