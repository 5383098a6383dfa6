package proxy

import "evenkeel.example/evenkeel/internal/proxyctx"

// attemptWatcher is a sender as the transport sees it, when its attempts are traced or counted.
type attemptWatcher sender

func (w *attemptWatcher) BeginAttempt() {
	if w.span != nil {
		w.span.BeginAttempt(&w.out, w.request.route.upstream.Config.Name)
	}
}

func (w *attemptWatcher) EndAttempt(a proxyctx.Attempt) {
	if w.span != nil {
		w.span.EndAttempt(a)
	}
	if zones := w.request.listener.zones; zones != nil && a.HadConn {
		zones.Count(a.Addr)
	}
}
