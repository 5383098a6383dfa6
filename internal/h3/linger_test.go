package h3

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestEndThatTrailsCausesNoReset(t *testing.T) {
	for name, c := range map[string]struct{ method, reply, body string }{
		"HEAD":           {http.MethodHead, headers(":status", "200", "content-length", "70"), ""},
		"no content":     {http.MethodDelete, headers(":status", "204"), ""},
		"declared":       {http.MethodGet, headers(":status", "200", "content-length", "2") + frame(frameData, "{}"), "{}"},
		"without length": {http.MethodGet, ok + frame(frameData, "{}"), "{}"},
	} {
		for rest, end := range map[string]struct {
			frames string
			ends   bool
		}{
			"ends": {"", true}, "empty frame": {frame(frameData, ""), true}, "trailers": {headers("a", "b"), true},
			"never ends": {"", false}, "goes on": {frame(frameData, strings.Repeat("x", 9000)), false},
		} {
			run(t, name+"/"+rest, func(r *rig) {
				r.play()
				done := r.begin(request(r.Context(), c.method, nil))
				s := r.accept()
				r.write(s, c.reply)
				got := <-done
				r.must(got.err)
				_, err := io.ReadFull(got.Body, make([]byte, len(c.body)))
				r.must(err)
				r.must(got.Body.Close())
				r.write(s, end.frames)
				if end.ends {
					s.Close()
				}
				time.Sleep(2 * time.Second)
				r.wantReleased(1)
				if resets := r.conn.Status().Resets; (resets == 0) != end.ends || s.Context().Err() == nil {
					r.Errorf("%d resets, and the server's stream has ended with %v", resets, s.Context().Err())
				}
			})
		}
	}
}
