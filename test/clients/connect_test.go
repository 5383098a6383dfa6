package clients

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

type word = wrapperspb.StringValue

// obey does what a word tells the service to, if anything.
func obey(ctx context.Context, w *word) error {
	switch w.Value {
	case "fail":
		return connect.NewError(connect.CodeDataLoss, errors.New("as told"))
	case "crash":
		abort()
	case "hang":
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

func wordService() http.HandlerFunc {
	mux := http.NewServeMux()
	mux.Handle("/words/Echo", connect.NewUnaryHandler("/words/Echo", func(ctx context.Context, req *connect.Request[word]) (*connect.Response[word], error) {
		resp := connect.NewResponse(req.Msg)
		resp.Trailer().Set("Echo", req.Header().Get("Say"))
		return resp, obey(ctx, req.Msg)
	}))
	mux.Handle("/words/Join", connect.NewClientStreamHandlerSimple("/words/Join", func(ctx context.Context, in *connect.ClientStream[word]) (*word, error) {
		var all strings.Builder
		for in.Receive() {
			if err := obey(ctx, in.Msg()); err != nil {
				return nil, err
			}
			all.WriteString(in.Msg().Value)
		}
		return wrapperspb.String(all.String()), in.Err()
	}))
	mux.Handle("/words/Split", connect.NewServerStreamHandlerSimple("/words/Split", func(ctx context.Context, req *word, out *connect.ServerStream[word]) error {
		for part := range strings.FieldsSeq(req.Value) {
			if err := obey(ctx, wrapperspb.String(part)); err != nil {
				return err
			}
			if err := out.Send(wrapperspb.String(part)); err != nil {
				return err
			}
		}
		return nil
	}))
	mux.Handle("/words/Chat", connect.NewBidiStreamHandler("/words/Chat", func(ctx context.Context, stream *connect.BidiStream[word, word]) error {
		for {
			heard, err := stream.Receive()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := obey(ctx, heard); err != nil {
				return err
			}
			if err := stream.Send(heard); err != nil {
				return err
			}
		}
	}))
	return mux.ServeHTTP
}

// calling runs a test with a client of one method, in each of connect's protocols.
func calling(t *testing.T, method string, test func(*testing.T, world, *connect.Client[word, word]), majors ...int) {
	inEach(t, func(t *testing.T, w world) {
		s, client := w.serve(t, wordService()), w.client(t)
		for name, option := range map[string]connect.ClientOption{"connect": connect.WithClientOptions(), "grpc": connect.WithGRPC(), "grpc-web": connect.WithGRPCWeb()} {
			t.Run(name, func(t *testing.T) { test(t, w, connect.NewClient[word, word](client, s.URL+"/words/"+method, option)) })
		}
	}, majors...)
}

func wantCode(t *testing.T, err error, want connect.Code) {
	t.Helper()
	if err == nil || connect.CodeOf(err) != want {
		t.Errorf("got %v, want the code %v", err, want)
	}
}

func say(text string) *connect.Request[word] { return connect.NewRequest(wrapperspb.String(text)) }

func TestConnectUnary(t *testing.T) {
	calling(t, "Echo", func(t *testing.T, w world, client *connect.Client[word, word]) {
		for _, text := range []string{"", "small", strings.Repeat("large", 40_000)} {
			req := say(text)
			req.Header().Set("Say", "this")
			resp, err := client.CallUnary(t.Context(), req)
			check(t, err)
			if resp.Msg.Value != text || resp.Trailer().Get("Echo") != "this" {
				t.Errorf("got %d bytes of %d, and trailers %v", len(resp.Msg.Value), len(text), resp.Trailer())
			}
		}
		_, err := client.CallUnary(t.Context(), say("fail"))
		wantCode(t, err, connect.CodeDataLoss)

		// It finds the reset's code in the error's text.
		_, err = client.CallUnary(t.Context(), say("crash"))
		wantCode(t, err, []connect.Code{1: connect.CodeUnavailable, 2: connect.CodeInternal, 3: connect.CodeInternal}[w.major])

		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		_, err = client.CallUnary(ctx, say("hang"))
		wantCode(t, err, connect.CodeDeadlineExceeded)
	})
}

func TestConnectUnreachable(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		client := connect.NewClient[word, word](w.client(t), "https://"+refusing(t)+"/words/Join")
		_, err := client.CallUnary(t.Context(), say("hello"))
		wantCode(t, err, connect.CodeUnavailable)

		// Send writes to a pipe, and blocks for ever unless the transport closes it.
		stream := client.CallClientStream(t.Context())
		if err := stream.Send(wrapperspb.String(strings.Repeat("x", 1<<20))); !errors.Is(err, io.EOF) {
			t.Errorf("Send gave %v", err)
		}
		_, err = stream.CloseAndReceive()
		wantCode(t, err, connect.CodeUnavailable)
	}, 2)
}

func TestConnectClientStream(t *testing.T) {
	calling(t, "Join", func(t *testing.T, _ world, client *connect.Client[word, word]) {
		join := func(parts ...string) (*connect.Response[word], error) {
			stream := client.CallClientStream(t.Context())
			for _, part := range parts {
				if err := stream.Send(wrapperspb.String(part)); errors.Is(err, io.EOF) {
					break // The server has answered.
				} else if err != nil {
					return nil, err
				}
			}
			return stream.CloseAndReceive()
		}
		for _, parts := range [][]string{nil, {"a", "b"}, slices.Repeat([]string{strings.Repeat("x", 10_000)}, 30)} {
			resp, err := join(parts...)
			check(t, err)
			if resp.Msg.Value != strings.Join(parts, "") {
				t.Errorf("%d parts came back as %d bytes", len(parts), len(resp.Msg.Value))
			}
		}
		_, err := join("a", "fail", "b", "c")
		wantCode(t, err, connect.CodeDataLoss)
	})
}

func TestConnectServerStream(t *testing.T) {
	calling(t, "Split", func(t *testing.T, w world, client *connect.Client[word, word]) {
		// split reads two words, calls then, and returns how the stream ends.
		split := func(ctx context.Context, last string, then func()) error {
			stream, err := client.CallServerStream(ctx, say("a b "+last))
			check(t, err)
			defer stream.Close()
			for _, want := range []string{"a", "b"} {
				if !stream.Receive() || stream.Msg().Value != want {
					t.Fatalf("before %q: no %q: %v", last, want, stream.Err())
				}
			}
			then()
			if stream.Receive() {
				t.Errorf("got an extra %v", stream.Msg())
			}
			return stream.Err()
		}
		check(t, split(t.Context(), "", func() {}))
		wantCode(t, split(t.Context(), "fail", func() {}), connect.CodeDataLoss)
		switch w.major { // In QUIC a reset may overtake the words before it.
		case 1:
			if err := split(t.Context(), "crash", func() {}); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("a stream that was cut ended with %v", err)
			}
		case 2:
			wantCode(t, split(t.Context(), "crash", func() {}), connect.CodeInternal)
		}
		ctx, cancel := context.WithCancel(t.Context())
		wantCode(t, split(ctx, "hang", cancel), connect.CodeCanceled)
	})
}

func TestConnectBidiStream(t *testing.T) {
	calling(t, "Chat", func(t *testing.T, _ world, client *connect.Client[word, word]) {
		// chat takes turns with the server, calls then, and returns how the stream ends.
		chat := func(ctx context.Context, then func(*connect.BidiStreamForClient[word, word]) error) error {
			stream := client.CallBidiStream(ctx)
			defer stream.CloseResponse() //nolint:errcheck // Receive has given the error.
			for _, text := range []string{"one", strings.Repeat("two", 50_000), "three"} {
				check(t, stream.Send(wrapperspb.String(text)))
				heard, err := stream.Receive()
				check(t, err)
				if heard.Value != text {
					t.Errorf("got %d bytes of %d", len(heard.Value), len(text))
				}
			}
			check(t, then(stream))
			_, err := stream.Receive()
			return err
		}
		if err := chat(t.Context(), (*connect.BidiStreamForClient[word, word]).CloseRequest); !errors.Is(err, io.EOF) {
			t.Errorf("a finished stream ended with %v", err)
		}
		for last, code := range map[string]connect.Code{"fail": connect.CodeDataLoss, "crash": connect.CodeInternal} {
			wantCode(t, chat(t.Context(), func(s *connect.BidiStreamForClient[word, word]) error { return s.Send(wrapperspb.String(last)) }), code)
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		wantCode(t, chat(ctx, func(*connect.BidiStreamForClient[word, word]) error {
			cancel()
			return nil
		}), connect.CodeCanceled)
	}, 2, 3)
}
