package kube

import (
	"context"
	"hash/maphash"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"
)

const (
	// The pause between tries doubles from leastPause to mostPause. Every pod may
	// be trying, so it is jittered.
	leastPause, mostPause = 100 * time.Millisecond, 5 * time.Second
	// mostRetryAfter keeps a wrong header from leaving the answer stale for long.
	mostRetryAfter = time.Minute
	// A watch that lasts for sound ends a run of tries.
	sound = 10 * time.Second
)

// follower keeps a board in step with the API server. It belongs to one goroutine.
type follower struct {
	api    api
	board  *board
	seed   maphash.Seed
	logger *slog.Logger

	slices  map[string]*slice
	version string // The next watch starts from it. If it is empty, a list comes first.
	posted  bool   // The board has had an answer from the slices.
	failing bool   // A failure has been logged, and no recovery since.
	status  int    // The logged failure had this status, or zero for none.

	openedAt time.Time // The latest watch began then.
}

// run lists and watches until ctx ends. Only a watch that ends in order is resumed:
// after a failure the server may be another, with a history of its own.
func (f *follower) run(ctx context.Context) {
	for pause := leastPause; ; pause = min(2*pause, mostPause) {
		began := time.Now()
		err := f.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			f.failed(err)
		}
		if !f.openedAt.Before(began) && time.Since(f.openedAt) >= sound {
			pause = leastPause
		}
		select {
		case <-time.After(min(statusOf(err).retryAfter, mostRetryAfter) + pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return
		}
	}
}

// follow lists if it must, and then watches once.
func (f *follower) follow(ctx context.Context) error {
	if f.version == "" {
		slices, version, err := f.api.list(ctx)
		if err != nil {
			return err
		}
		f.slices, f.version = slices, version
		if f.posted {
			f.post()
		}
	}
	return f.api.watch(ctx, f.version, f.opened, f.take)
}

// opened follows the start of a watch. The first answer waits for it, so that a
// Role which allows only the list shows at once, and not by an answer that goes stale.
func (f *follower) opened() {
	f.openedAt = time.Now()
	if f.failing {
		f.failing = false
		f.logger.Info("watching EndpointSlices again")
	}
	if !f.posted {
		f.post()
	}
}

func (f *follower) take(e event) {
	f.version = e.slice.Metadata.ResourceVersion
	switch name := e.slice.Metadata.Name; e.kind {
	case "BOOKMARK":
		return
	case "DELETED":
		delete(f.slices, name)
	default:
		f.slices[name] = e.slice
	}
	f.post()
}

func (f *follower) post() {
	f.posted = true
	f.board.post(join(f.slices, f.api.service.Port, f.seed))
}

func (f *follower) failed(err error) {
	f.version = ""
	status := statusOf(err).Code
	// 410 only says that the server no longer has the changes since our version.
	if status != http.StatusGone && (!f.failing || status != f.status) {
		f.failing, f.status = true, status
		f.logger.Warn("cannot watch EndpointSlices", "error", err.Error())
	}
	switch {
	case f.posted:
	case f.slices != nil && status != http.StatusForbidden:
		f.post()
	default:
		f.slices = nil
		f.board.post(&answer{err: err})
	}
}
