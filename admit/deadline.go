package admit

import (
	"context"
	"net/http"
	"time"

	"evenkeel.example/evenkeel/internal/deadline"
)

// Deadlines ends a request's context when its caller's deadline does, so that
// the handler can stop and answer, and the connection lives on. A handler that
// passes the context on carries the deadline to the next tier.
//
// The time is the shortest that X-Envoy-Expected-Rq-Timeout-Ms, Grpc-Timeout and
// Connect-Timeout-Ms give, counted from when the request reaches [Handler]. A
// value that is malformed or over 24 hours is ignored. A request whose time runs
// out before it can start is refused with status 504.
//
// The deadline covers the whole reply, so make [Exempt] those that stream for
// longer. CONNECT and upgrades, such as to a WebSocket, get none.
func Deadlines() Option { return Option{deadlines: true} }

// deadlineOf is zero if the request has no deadline.
func deadlineOf(r *http.Request) time.Time {
	timeout, ok := deadline.Timeout(r.Header)
	// A proxy gives its time for a reply to requests that open tunnels too.
	if !ok || r.Method == http.MethodConnect || r.Header["Upgrade"] != nil {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}

func serveUntil(due time.Time, next http.Handler, w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithDeadline(r.Context(), due)
	defer cancel()
	limited := r.WithContext(ctx)
	defer func() {
		// The server removes a form's temporary files only if its own request holds the form.
		if form := limited.MultipartForm; form != nil && form != r.MultipartForm {
			_ = form.RemoveAll() // There is nobody to tell.
		}
	}()
	next.ServeHTTP(w, limited)
}
