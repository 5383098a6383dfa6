package evenkeel

import (
	"context"
	"errors"
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/message"
)

var (
	errRequestCanceled        = errors.New("net/http: request canceled")
	errRequestCanceledWaiting = errors.New("net/http: request canceled while waiting for connection")
)

const (
	errDownloadIdle = message.Timeout("evenkeel: timeout: no progress in the response body (BodyIdleTimeout)")
	errUploadIdle   = message.Timeout("evenkeel: timeout: no progress in the request body (BodyIdleTimeout)")
)

// lateWatch is how long a request with a deadline goes before Request.Cancel is
// watched. Nearly always the channel is that of Client.Timeout, which sets the
// deadline too, so a quick request need not pay for a goroutine (lab scenario
// cost-client).
const lateWatch = 10 * time.Millisecond

// guard folds Request.Cancel and BodyIdleTimeout into a context, which is the
// only signal that the pool and the engines know. A nil guard does nothing.
type guard struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	req    *http.Request
	client *clientTimer
	signal <-chan struct{} // It is Request.Cancel.
	late   *time.Timer     // It starts the watch on Request.Cancel.

	idleTimeout time.Duration
	download    *time.Timer // It runs during each Read of the response body.
	upload      atomic.Pointer[message.Reader]
}

func newGuard(ctx context.Context, req *http.Request, idleTimeout time.Duration, client *clientTimer) *guard {
	cancelled := req.Cancel //nolint:staticcheck // An http.Client sets it for every request with a Timeout.
	if cancelled == nil && idleTimeout <= 0 {
		return nil
	}
	g := &guard{req: req, client: client, signal: cancelled, idleTimeout: idleTimeout}
	g.ctx, g.cancel = context.WithCancelCause(ctx)
	if idleTimeout > 0 {
		g.download = time.AfterFunc(math.MaxInt64, func() { g.cancel(message.Abort{Err: errDownloadIdle}) })
		g.download.Stop()
	}
	select {
	case <-cancelled:
		g.cancelled()
	default:
		if _, bounded := ctx.Deadline(); cancelled != nil && bounded {
			g.late = time.AfterFunc(lateWatch, g.watchCancel)
		} else if cancelled != nil {
			go g.watchCancel()
		}
	}
	return g
}

// watchCancel ends with g.ctx.
func (g *guard) watchCancel() {
	select {
	case <-g.signal:
		g.cancelled()
	case <-g.ctx.Done():
	}
}

// cancelled reports a timeout once the deadline has passed, because
// Client.Timeout gives both signals at the same moment.
func (g *guard) cancelled() {
	if deadline, ok := g.ctx.Deadline(); ok && !time.Now().Before(deadline) {
		g.cancel(message.Abort{Err: context.DeadlineExceeded})
	} else {
		g.cancel(message.Abort{Err: errRequestCanceled})
	}
}

// stop is called when the exchange is over.
func (g *guard) stop() {
	if g == nil {
		return
	}
	if g.late != nil {
		g.late.Stop()
	}
	g.cancel(nil)
}

// failed is called before a Read of the response body returns an error.
func (g *guard) failed() {
	if g != nil {
		g.client.await(g.req)
	}
}

// watchUpload follows the body of each attempt in turn.
func (g *guard) watchUpload(body *message.Reader) {
	if g == nil || g.idleTimeout <= 0 || body == nil {
		return
	}
	body.Watch()
	if g.upload.Swap(body) == nil {
		go g.sampleUpload() // It ends with g.ctx.
	}
}

// sampleUpload looks at the body's progress now and then, so that its Reads cost
// no timer. The timeout so comes up to a quarter late.
func (g *guard) sampleUpload() {
	ticker := time.NewTicker(g.idleTimeout/4 + 1)
	defer ticker.Stop()
	var mark int64
	for since := time.Now(); time.Since(since) < g.idleTimeout; {
		select {
		case <-g.ctx.Done():
			return
		case <-ticker.C:
		}
		body := g.upload.Load()
		if body.Finished() && g.upload.CompareAndSwap(body, nil) { // A retry would start another.
			return
		}
		if now, waiting := body.Progress(); now != mark || !waiting {
			mark, since = now, time.Now()
		}
	}
	g.cancel(message.Abort{Err: errUploadIdle})
}

// reading brackets a Read of the response body.
func (g *guard) reading(on bool) {
	switch {
	case g == nil || g.idleTimeout <= 0:
	case !on:
		g.download.Stop()
	default:
		g.download.Reset(g.idleTimeout)
	}
}
