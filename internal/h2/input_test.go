package h2

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

// A choppyReader gives reads of random lengths.
type choppyReader struct {
	io.Reader
	random *rand.Rand
}

func anySize(random *rand.Rand) int { return random.IntN(1 << random.IntN(19)) }

func (r choppyReader) Read(p []byte) (int, error) {
	return r.Reader.Read(p[:min(len(p), 1+anySize(r.random))])
}

func TestInputKeepsEveryByteHoweverItIsCut(t *testing.T) {
	all := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(all)
	for seed, own := range []int{secureReadBuffer, clearReadBuffer, largeChunk, 100_000} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		in := input{from: choppyReader{bytes.NewReader(all), random}, own: make([]byte, own)}
		for rest := all; len(rest) > 0; {
			if err := in.awaitFrame(); err != nil {
				t.Fatal(err)
			}
			got := make([]byte, min(anySize(random), len(rest)))
			var err error
			if random.IntN(2) == 0 {
				got, err = in.take(len(got))
			} else {
				_, err = io.ReadFull(&in, got)
			}
			if err != nil || !bytes.HasPrefix(rest, got) {
				t.Fatalf("with %d bytes of its own: wrong bytes at %d, and error %v", own, len(all)-len(rest), err)
			}
			rest = rest[len(got):]
		}
		if err := in.awaitFrame(); err != io.EOF || in.borrowed != nil {
			t.Errorf("at the end: error %v, and a borrowed buffer: %t", err, in.borrowed != nil)
		}
	}
}

func TestFramesAsLargeAsTheUserAllows(t *testing.T) {
	play(t, exchange.Settings{HTTP2: http.HTTP2Config{MaxReadFrameSize: 1 << 20}}, func(s *script) {
		c, content := s.download(), strings.Repeat("0123456789", 30_000)
		s.check(s.peer.WriteDataPadded(c.id, false, []byte(content), make([]byte, 7)))
		s.check(s.peer.WriteData(c.id, true, []byte("end")))
		c.yields(content+"end", nil)
		s.stillWorks()
	})
}

func TestIdleWriterEndsAndComesBack(t *testing.T) {
	play(t, exchange.Settings{}, func(s *script) {
		rests := func() {
			s.Helper()
			time.Sleep(restAfter + time.Millisecond)
			s.conn.mu.Lock()
			defer s.conn.mu.Unlock()
			if o := &s.conn.out; o.running || o.pending.Cap() > 0 {
				s.Fatalf("an idle conn has a writer (%t), and %d bytes for it", o.running, o.pending.Cap())
			}
		}
		rests()
		s.stillWorks()
		rests()
		s.announce()
		rests()
		s.check(s.peer.WriteSettingsAck()) // This one answers nothing, so the conn owes a GOAWAY.
		s.expectGoAway(http2.ErrCodeProtocol)
	})
}
