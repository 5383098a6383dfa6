//go:build unix

package proxy_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	service "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"evenkeel.example/evenkeel/cmd/evenkeel/test/internal/peer"
)

type echoService struct {
	service.UnimplementedTestServiceServer
	cancelled chan bool
}

func (echoService) UnaryCall(ctx context.Context, req *service.SimpleRequest) (*service.SimpleResponse, error) {
	said, _ := metadata.FromIncomingContext(ctx)
	return &service.SimpleResponse{Payload: req.Payload}, grpc.SetTrailer(ctx, metadata.MD{"echo-bin": said["say-bin"]})
}

func (s echoService) FullDuplexCall(stream service.TestService_FullDuplexCallServer) error {
	for {
		req, err := stream.Recv()
		if err == io.EOF {
			return status.Error(codes.DataLoss, "after the messages")
		} else if err != nil {
			s.cancelled <- true
			return err
		}
		if err := stream.Send(&service.StreamingOutputCallResponse{Payload: req.Payload}); err != nil {
			return err
		}
	}
}

func grpcCalls(t *testing.T, viaProxy func(*testing.T, string) string) {
	socket, server, echo := peer.Loopback.Listen(t), grpc.NewServer(), echoService{cancelled: make(chan bool, 2)}
	service.RegisterTestServiceServer(server, echo)
	go server.Serve(socket) //nolint:errcheck // It ends with Stop.
	defer server.Stop()
	conn, err := grpc.NewClient("passthrough:///"+viaProxy(t, socket.Addr().String()), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	defer conn.Close()
	client := service.NewTestServiceClient(conn)

	var trailer metadata.MD
	large := &service.Payload{Body: bytes.Repeat([]byte("abc"), 1<<20)}
	res, err := client.UnaryCall(metadata.AppendToOutgoingContext(t.Context(), "say-bin", "\x00\xff"), &service.SimpleRequest{Payload: large}, grpc.Trailer(&trailer))
	check(t, err)
	if got := trailer["echo-bin"]; !bytes.Equal(res.Payload.Body, large.Body) || len(got) != 1 || got[0] != "\x00\xff" {
		t.Errorf("got %d bytes and trailer %q", len(res.Payload.Body), trailer)
	}
	for range 50 { // Whether a reply is headers alone must not depend on timing.
		if _, err := client.EmptyCall(t.Context(), new(service.Empty)); status.Code(err) != codes.Unimplemented {
			t.Fatalf("a headers-only error came as %v", err)
		}
	}

	refused, err := client.HalfDuplexCall(t.Context())
	check(t, err)
	if _, err := refused.Recv(); status.Code(err) != codes.Unimplemented {
		t.Errorf("the refusal of a stream that was still open came as %v", err)
	}

	converse := func(ctx context.Context) service.TestService_FullDuplexCallClient {
		stream, err := client.FullDuplexCall(ctx)
		check(t, err)
		for _, word := range []string{"one", "two", "three"} {
			check(t, stream.Send(&service.StreamingOutputCallRequest{Payload: &service.Payload{Body: []byte(word)}}))
			res, err := stream.Recv()
			check(t, err)
			if string(res.Payload.Body) != word {
				t.Errorf("sent %s, got %s", word, res.Payload.Body)
			}
		}
		return stream
	}
	stream := converse(t.Context())
	check(t, stream.CloseSend())
	if _, err := stream.Recv(); status.Code(err) != codes.DataLoss {
		t.Errorf("the stream ended with %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	converse(ctx)
	cancel()
	<-echo.cancelled
}

func webSocket(t *testing.T, viaProxy func(*testing.T, string) string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"echo"}})
		if err != nil {
			t.Error(err)
			return
		}
		conn.SetReadLimit(-1)
		for {
			kind, message, err := conn.Read(r.Context())
			if err != nil || conn.Write(r.Context(), kind, message) != nil {
				return
			}
		}
	}))
	defer server.Close()
	conn, _, err := websocket.Dial(t.Context(), "ws://"+viaProxy(t, server.Listener.Addr().String()), &websocket.DialOptions{Subprotocols: []string{"echo"}})
	check(t, err)
	conn.SetReadLimit(-1)
	for _, message := range [][]byte{[]byte("hello"), bytes.Repeat([]byte("abc"), 1<<20)} {
		check(t, conn.Write(t.Context(), websocket.MessageBinary, message))
		_, got, err := conn.Read(t.Context())
		check(t, err)
		if !bytes.Equal(got, message) || conn.Subprotocol() != "echo" {
			t.Errorf("got %d bytes of %d in %q", len(got), len(message), conn.Subprotocol())
		}
	}
	check(t, conn.Close(websocket.StatusNormalClosure, "done"))
}
