package proxy

import (
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/inbound"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/upstream"
	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// A body starts with a small buffer, so that ten thousand quiet streams cost
// little, and gets a larger one each time that a piece takes most of it. A
// stream goes back to a small one when its burst is over.
const (
	smallBuffer = h1wire.SmallestBuffer
	largeBuffer = 256 << 10
)

// relay sends a reply on to the caller.
func (x *exchange) relay(res *http.Response) {
	if res.StatusCode < 200 {
		x.reply.refuse(badReply, 0)
		return
	}
	if res.StatusCode == http.StatusNoContent {
		delete(res.Header, "Content-Length") // RFC 9110, 8.6.
	}
	options := dropHopByHop(res.Header)
	if x.route.upstream.Config.HTTP3 != config.HTTP3Off {
		delete(res.Header, "Alt-Svc") // The offer was made to the proxy, not to its caller.
	}
	if x.r.Method == http.MethodHead && res.Request.Method != http.MethodHead {
		res.Body, res.ContentLength = http.NoBody, 0 // This is an auth service's refusal, which answered a GET.
	}
	head := inbound.Reply{
		Status: res.StatusCode, Header: res.Header, Spelling: &x.up.verbatim.Reply, Length: res.ContentLength,
		Patient: x.kind == upstream.GRPC, // gRPC streams pause by design.
	}
	_, head.Reason, _ = strings.Cut(res.Status, " ") // Some servers say only here what is wrong.
	if trailer := forwardedTrailer(res.Trailer, options); len(trailer) > 0 {
		head.Trailers = slices.Sorted(maps.Keys(trailer))
	}
	x.reply.writeHead(head)

	var err error
	if res.Body != http.NoBody {
		var readErr error
		readErr, err = x.copyBody(res)
		if readErr != nil {
			x.breakOff(res, readErr)
			return
		}
	}
	if err == nil {
		err = x.stream.End(forwardedTrailer(res.Trailer, options))
	}
	x.reply.noteWriteError(err)
}

// forwardedTrailer is a reply's trailer without the fields that stay behind.
// options are the values of the reply's Connection.
func forwardedTrailer(trailer http.Header, options []string) http.Header {
	if len(trailer) == 0 {
		return nil
	}
	trailer = maps.Clone(trailer)
	maps.DeleteFunc(trailer, func(name string, _ []string) bool { return ofConnection(name, options) || name == "Content-Length" })
	return trailer
}

// copyBody passes each piece of a body on as it comes, and takes the next only
// when the caller has taken the last. A small reply goes in one write.
func (x *exchange) copyBody(res *http.Response) (readErr, writeErr error) {
	length, sending := res.ContentLength, x.up.body != nil && !x.up.body.finished()
	// The head goes ahead of a body that may be long in coming, and to a caller
	// that may want it before it sends more. With no body, it goes with the end of
	// the stream, which is how gRPC knows a head that is its own trailer.
	if !x.up.verbatim.BodyBegun && length != 0 && (length < 0 || length > maxBuffered || sending) {
		if err := x.stream.Flush(); err != nil {
			return nil, err
		}
	}
	// A body of declared length is no stream, so a long pause in it is a hang.
	timed := length > 0 && !x.route.upstream.Config.BodyIdleGiven && !sending
	if timed {
		x.up.timer.reuse(defaultTimeout)
	}

	buffer := h1wire.NewBuffer(int(min(length, maxBuffered)))
	defer func() { buffer.Free() }()
	for waits := !x.up.verbatim.BodyBegun; ; waits = true {
		if timed && waits {
			x.up.timer.restart()
		}
		n, err := res.Body.Read(buffer.Bytes)
		if timed && waits {
			x.up.timer.pause()
		}
		if err != nil && err != io.EOF && x.reply.sent+int64(n) == length {
			return err, nil // With these bytes, a body that ran over its length would pass for whole.
		}
		x.reply.sent += int64(n)
		if writeErr := x.stream.Write(buffer.Bytes[:n]); writeErr != nil {
			return nil, writeErr
		}
		if err == io.EOF {
			return nil, nil
		}
		if x.reply.sent != length {
			writeErr = x.stream.Flush()
		}
		if err != nil || writeErr != nil {
			return err, writeErr
		}
		if size := len(buffer.Bytes); n > size/2 && size < largeBuffer {
			buffer.Free()
			buffer = h1wire.NewBuffer(min(4*size, largeBuffer))
		} else if n <= smallBuffer/2 && size > smallBuffer && length < 0 {
			buffer.Free()
			buffer = h1wire.NewBuffer(smallBuffer)
		}
	}
}

// breakOff leaves a reply whose body could not be read to its end, so that the
// caller cannot take it for whole.
func (x *exchange) breakOff(res *http.Response, err error) {
	ctx := x.stream.Scope().Context()
	if ctx.Err() != nil && context.Cause(ctx) != upstreamTimeout || x.up.body != nil && x.up.body.stopTiming() != nil {
		x.reply.failure = callerGone
		return
	}
	x.reply.failure = replyCut
	if x.kind == upstream.GRPC && cancelledByUpstream(err) {
		x.reply.failure = upstreamCancelled
	} else {
		x.warn(replyCut, err)
	}
	if x.kind == upstream.GRPC && res.StatusCode == http.StatusOK && res.ContentLength < 0 && message.IsGRPC(res.Header) {
		_ = x.stream.End(grpcStatus(x.reply.failure, err)) // The first failure is the one to report.
	}
}
