package proxy

import (
	"errors"
	"net/http"
	"strings"

	"golang.org/x/net/http2"
)

// These are gRPC's status codes.
const (
	grpcCancelled         = "1"
	grpcDeadlineExceeded  = "4"
	grpcPermissionDenied  = "7"
	grpcResourceExhausted = "8"
	grpcInternal          = "13"
	grpcUnavailable       = "14"
)

func cancelledByUpstream(err error) bool {
	reset, ok := errors.AsType[http2.StreamError](err)
	return ok && reset.Code == http2.ErrCodeCancel
}

// grpcStatus is the trailer that ends a call as its client would have ended it,
// had it met err itself. The mapping is that of "gRPC over HTTP2".
func grpcStatus(f *failure, err error) http.Header {
	code := grpcUnavailable
	if f == deadlinePassed {
		code = grpcDeadlineExceeded
	} else if reset, ok := errors.AsType[http2.StreamError](err); ok {
		switch reset.Code {
		case http2.ErrCodeRefusedStream:
		case http2.ErrCodeCancel:
			code = grpcCancelled
		case http2.ErrCodeEnhanceYourCalm:
			code = grpcResourceExhausted
		case http2.ErrCodeInadequateSecurity:
			code = grpcPermissionDenied
		default:
			code = grpcInternal
		}
	}
	return http.Header{"Grpc-Status": {code}, "Grpc-Message": {strings.TrimSpace(f.body)}}
}

var grpcType = []string{"application/grpc"}

// endCall answers a gRPC call that has ended without a reply. The
// head is the trailer too, as when a server fails a call at once.
func (w *replier) endCall(f *failure, err error) {
	w.failure = f
	h := grpcStatus(f, err)
	h["Content-Type"], h["Proxy-Status"] = grpcType, f.header
	w.answer(http.StatusOK, h, "")
}
