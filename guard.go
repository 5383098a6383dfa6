package evenkeel

import (
	"context"
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"evenkeel.example/evenkeel/internal/message"
)

const (
	errDownloadIdle = message.Timeout("evenkeel: timeout: no progress in the response body (BodyIdleTimeout)")
	errUploadIdle   = message.Timeout("evenkeel: timeout: no progress in the request body (BodyIdleTimeout)")
)

// guard folds Request.Cancel and BodyIdleTimeout into a context, which is the
// only signal that the pool and the engines know. A nil guard does nothing.
//
// A conn may keep the context of its dial, and with it the whole guard. So once
// the exchange is over, a guard must not lead to the request or the transport.
type guard struct {
	ctx cancelContext

	idleTimeout time.Duration
	download    *time.Timer // It runs during each Read of the response body.
	upload      atomic.Pointer[message.Reader]
}

func newGuard(ctx context.Context, req *http.Request, idleTimeout time.Duration) *guard {
	cancelled := req.Cancel //nolint:staticcheck // An http.Client sets it for every request with a Timeout.
	if cancelled == nil && idleTimeout <= 0 {
		return nil
	}
	g := &guard{ctx: cancelContext{parent: ctx, signal: cancelled}, idleTimeout: idleTimeout}
	if idleTimeout > 0 {
		g.download = time.AfterFunc(math.MaxInt64, func() { g.ctx.abort(errDownloadIdle) })
		g.download.Stop()
	}
	return g
}

// stop is called when the exchange is over.
func (g *guard) stop() {
	if g != nil {
		g.ctx.stop()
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
			g.upload.Store(nil)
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
	g.ctx.abort(errUploadIdle)
	g.upload.Store(nil)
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
