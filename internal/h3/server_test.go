package h3

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"golang.org/x/net/http2"

	"evenkeel.example/evenkeel/internal/exchange"
)

var ok = headers(":status", "200")

func TestReplies(t *testing.T) {
	data, sized := frame(frameData, "text"), func(n string) string { return headers(":status", "200", "content-length", n) }
	for name, c := range map[string]struct {
		reply  string
		phrase string // of the error from RoundTrip or from the body
		fatal  code
	}{
		"extensions":        {reply: frame(frameReserved, "x") + ok + frame(frameData, "") + data + frame(0x3f, strings.Repeat("x", 9000))},
		"any Base":          {reply: frame(frameHeaders, "\x00\x7e\xd9") + data},
		"a long Base":       {reply: ok + data + frame(frameHeaders, "\x00\x7f\x81\x82\x03")},
		"a negative Base":   {frame(frameHeaders, "\x00\x80\xd9"), "negative Base", codeDecompression},
		"half a Base":       {frame(frameHeaders, "\x00\x7f\x81"), "0x200", codeDecompression},
		"nothing":           {"", "unexpected EOF", 0},
		"half a head":       {ok[:len(ok)-1], "unexpected EOF", 0},
		"half a frame":      {ok + data[:4], "unexpected EOF", 0},
		"short":             {sized("5") + data, "unexpected EOF", 0},
		"long":              {sized("3") + data, "more than declared", 0},
		"204 with a body":   {headers(":status", "204") + data, "more than declared", 0},
		"only 1xx":          {headers(":status", "103"), "unexpected EOF", 0},
		"endless 1xx":       {strings.Repeat(headers(":status", "103"), 100), "1xx header list too large", 0},
		"101":               {headers(":status", "101"), "status 101", 0},
		"no status":         {headers("a", "b"), "missing status", 0},
		"capitals":          {headers(":status", "200", "A", "b"), "invalid header field name", 0},
		"newline":           {headers(":status", "200", "a", "b\nc"), "invalid header field value", 0},
		"huge frame":        {string(appendFrameHeader(nil, frameHeaders, 1<<30)), "larger than advertised", 0},
		"huge once decoded": {frame(frameHeaders, "\x00\x00\xd9"+strings.Repeat("\xdd", 100)), "larger than advertised", 0},
		"status in trailer": {ok + ok, "pseudo header in trailers", 0},
		"data first":        {data, "frame of type 0x0", codeFrameUnexpected},
		"data last":         {ok + headers("a", "b") + data, "frame of type 0x0", codeFrameUnexpected},
		"settings":          {ok + frame(frameSettings, ""), "frame of type 0x4", codeFrameUnexpected},
		"HTTP/2's PING":     {frame(6, ""), "frame of type 0x6", codeFrameUnexpected},
		"push":              {frame(framePushPromise, "\x00"), "PUSH_PROMISE", codeIDError},
		"dynamic table":     {frame(frameHeaders, "\x01\x00\x80"), "0x200", codeDecompression},
	} {
		run(t, name, func(r *rig) {
			r.settings.MaxResponseHeaderBytes = 1000
			r.play()
			done := r.begin(r.get())
			s := r.accept()
			r.write(s, c.reply)
			s.Close()
			got := <-done
			if c.phrase == "" {
				r.wantBody(got, "text")
				return
			}
			if got.err == nil {
				_, got.err = io.ReadAll(got.Body)
				got.outcome = exchange.Failed
			}
			if r.wantFailure(got, exchange.Failed, c.phrase); c.phrase == "unexpected EOF" && got.err != io.ErrUnexpectedEOF {
				r.Errorf("%#v is not bare", got.err)
			}
			if c.phrase == "unexpected EOF" {
				r.wantCause(got.err, exchange.CauseReset)
			} else {
				r.wantCause(got.err, exchange.CauseProtocol)
			}
			r.wantReleased(1)
			r.wantToldOf(c.fatal)
		})
	}
}

func TestFramingFieldsAreNotHandedOn(t *testing.T) {
	run(t, "head and trailers", func(r *rig) {
		r.play()
		done := r.begin(r.get())
		s := r.accept()
		r.write(s, headers(":status", "200", "content-length", "-4", "transfer-encoding", "chunked")+
			frame(frameData, "text")+headers("content-length", "1"))
		s.Close()
		got := <-done
		if r.wantBody(got, "text"); len(got.Header) > 0 || len(got.Trailer) > 0 || got.ContentLength != -1 {
			r.Errorf("header %v, trailer %v, length %d", got.Header, got.Trailer, got.ContentLength)
		}
	})
}

// wantToldOf checks how the conn was closed, or with zero that it was not.
func (r *rig) wantToldOf(want code) {
	r.Helper()
	if time.Sleep(2 * rtt); want == 0 {
		r.wantClosed()
		return
	}
	r.wantClosed(exchange.ProtocolError)
	cause := context.Cause(r.peer.Context())
	if closed, ok := errors.AsType[*quic.ApplicationError](cause); !ok || code(closed.ErrorCode) != want {
		r.Errorf("the server was told %v, want %#x", cause, want)
	}
}

func TestResets(t *testing.T) {
	for name, c := range map[string]struct {
		before  string
		code    code
		outcome exchange.Outcome
		as      http2.ErrCode
	}{
		"rejected":           {"", codeRejected, exchange.Refused, http2.ErrCodeRefusedStream},
		"rejected, too late": {headers(":status", "103"), codeRejected, exchange.Failed, http2.ErrCodeRefusedStream},
		"cancelled":          {"", codeCancelled, exchange.Failed, http2.ErrCodeCancel},
		"unknown":            {"", 0x4242, exchange.Failed, http2.ErrCodeInternal},
		"fallback":           {"", codeVersionFallback, exchange.Unanswered, http2.ErrCodeHTTP11Required},
	} {
		run(t, name, func(r *rig) {
			r.play()
			done := r.begin(r.get())
			s := r.accept()
			r.write(s, c.before)
			time.Sleep(rtt)
			s.CancelWrite(quic.StreamErrorCode(c.code))
			got := <-done
			r.wantFailure(got, c.outcome, "received from peer")
			r.wantCause(got.err, exchange.CauseReset)
			if reset, ok := errors.AsType[http2.StreamError](got.err); !ok || reset.Code != c.as {
				r.Errorf("got %#v", got.err)
			}
			if retired := r.conn.Status().Retired != 0; retired != (c.code == codeVersionFallback) {
				r.Errorf("retired: %t", retired)
			}
		})
	}
}

func TestGoAway(t *testing.T) {
	run(t, "refuses only the later streams", func(r *rig) {
		r.play()
		first, second, third := r.begin(r.post(nil)), r.begin(r.post(nil)), r.begin(r.post(nil))
		s := r.accept()
		r.write(r.control, frame(frameGoAway, "\x08"))
		r.wantFailure(<-third, exchange.Refused, "GOAWAY")
		r.wantFailure(r.do(r.get()), exchange.Stale, "not usable")
		if r.conn.Status().Retired != exchange.GoAway || r.keeper.changed != 1 {
			r.Errorf("%+v after %d changes", r.conn.Status(), r.keeper.changed)
		}
		r.write(s, ok)
		s.Close()
		r.wantBody(<-first, "")
		r.must(r.peer.CloseWithError(quic.ApplicationErrorCode(codeNoError), ""))
		r.wantFailure(<-second, exchange.Unanswered, "server sent GOAWAY and closed")
		r.wantClosed(exchange.GoAway)
	})
	run(t, "an unread reply outlives the conn", func(r *rig) {
		r.play()
		done, text := r.begin(r.get()), strings.Repeat("reply", 100_000)
		s := r.accept()
		r.write(s, ok, frame(frameData, text))
		s.Close()
		time.Sleep(5 * rtt)
		r.must(r.peer.CloseWithError(quic.ApplicationErrorCode(codeNoError), ""))
		time.Sleep(rtt)
		r.wantClosed(exchange.PeerClosed)
		r.wantBody(<-done, text)
	})
	run(t, "a close in the body truncates it", func(r *rig) {
		r.play()
		done := r.begin(r.get())
		r.write(r.accept(), ok)
		got := <-done
		r.must(r.peer.CloseWithError(quic.ApplicationErrorCode(codeInternal), ""))
		if _, err := io.ReadAll(got.Body); err != io.ErrUnexpectedEOF {
			r.Errorf("got %v", err)
		}
		r.wantClosed(exchange.Broken)
	})
}

func TestControlStreams(t *testing.T) {
	for name, c := range map[string]struct {
		control, other string
		fatal          code
	}{
		"extensions":      {control: frame(frameReserved, "x"), other: "\x21junk"},
		"encoder":         {other: "\x02\x20"},
		"second SETTINGS": {control: frame(frameSettings, ""), fatal: codeFrameUnexpected},
		"data":            {control: frame(frameData, ""), fatal: codeFrameUnexpected},
		"odd GOAWAY":      {control: frame(frameGoAway, "\x01"), fatal: codeIDError},
		"rising GOAWAY":   {control: frame(frameGoAway, "\x00") + frame(frameGoAway, "\x04"), fatal: codeIDError},
		"empty GOAWAY":    {control: frame(frameGoAway, ""), fatal: codeFrameError},
		"second control":  {other: "\x00", fatal: codeStreamCreation},
		"push":            {other: "\x01", fatal: codeIDError},
		"closed":          {fatal: codeClosedCritical},
	} {
		run(t, name, func(r *rig) {
			r.play()
			other, err := r.peer.OpenUniStream()
			r.must(err)
			r.write(r.control, c.control)
			r.write(other, c.other)
			if c.fatal == codeClosedCritical {
				r.control.Close()
			}
			r.wantToldOf(c.fatal)
		})
	}
	run(t, "limit on heads", func(r *rig) {
		r.play(settingHeadLimit, 60)
		r.wantFailure(r.do(r.get()), exchange.Withdrawn, "larger than peer's advertised limit")
	})
}

func TestStreamLimitIsInStatus(t *testing.T) {
	run(t, "two", func(r *rig) {
		r.config.MaxIncomingStreams = 2
		r.serve(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		for range 3 {
			first, second := r.begin(r.get()), r.begin(r.get())
			if n := r.conn.Status().Streams; n != 2 {
				r.Fatalf("%d streams", n)
			}
			r.wantFailure(r.do(r.get()), exchange.Unsent, "not usable")
			r.wantBody(<-first, "")
			r.wantBody(<-second, "")
			time.Sleep(5 * rtt)
			r.wantBody(r.do(r.get()), "")
			time.Sleep(5 * rtt)
		}
	})
	run(t, "more than the reserve", func(r *rig) {
		r.config.MaxIncomingStreams = 3 * reserveSize
		r.serve(hang)
		n := 0
		for ; n < r.conn.Status().Streams; n++ {
			r.begin(r.get())
		}
		if n != 3*reserveSize {
			r.Errorf("it took %d", n)
		}
	})
}
