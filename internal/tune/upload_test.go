package tune

import (
	"strconv"
	"testing"
	"time"
)

func TestUploadRoute(t *testing.T) {
	const far, near = 40 * time.Millisecond, 100 * time.Microsecond
	for name, c := range map[string]struct {
		Upload
		window int64
		rtt    time.Duration
		http1  bool
		want   Path
	}{
		"no body":                    {Upload{}, SmallBody, far, true, Shared},
		"fits the window":            {Upload{Size: 500 << 10, MayLeave: true}, 1 << 20, far, true, Shared},
		"fits, but holds others up":  {Upload{Size: 2 << 20, MayLeave: true}, 4 << 20, far, true, OwnHTTP2},
		"throttled":                  {Upload{Size: 100 << 10, MayLeave: true}, SmallBody, far, true, OwnHTTP1},
		"throttled, length unknown":  {Upload{Size: -1, MayLeave: true}, 1 << 20, far, true, OwnHTTP1},
		"throttled, but full duplex": {Upload{Size: -1}, SmallBody, far, true, OwnHTTP2},
		"throttled, but no HTTP/1.1": {Upload{Size: -1, MayLeave: true}, SmallBody, far, false, OwnHTTP2},
		"a short path":               {Upload{Size: -1, MayLeave: true}, SmallBody, near, true, OwnHTTP2},
		"an ample window":            {Upload{Size: -1, MayLeave: true}, 16 << 20, far, true, OwnHTTP2},
		"forced":                     {Upload{Size: 10, MayLeave: true, Forced: true}, 1 << 20, near, true, OwnHTTP1},
		"forced gRPC":                {Upload{Size: 10, Forced: true}, 1 << 20, near, true, OwnHTTP2},
	} {
		if got := c.Route(c.window, c.rtt, c.http1); got != c.want {
			t.Errorf("%s: path %d, want %d", name, got, c.want)
		}
	}
}

func TestFirstLookAtABody(t *testing.T) {
	for _, c := range []struct {
		method, contentType string
		want                BodyClass
	}{
		{"PUT", "application/octet-stream", File},
		{"PATCH", "Application/Vnd.OCI.image.layer.v1.tar", File},
		{"POST", " multipart/form-data ; boundary=x", File},
		{"PUT", "", Unclear},
		{"POST", "application/octet-stream", Unclear},
		{"PUT", "application/grpc+proto", Stream},
		{"POST", "application/connect+json", Stream},
		{"CONNECT", "", Stream},
	} {
		if got := new(Bodies).Classify(epoch, KindOf(c.method, c.contentType, false), false); got != c.want {
			t.Errorf("%s %q: class %d, want %d", c.method, c.contentType, got, c.want)
		}
	}
}

func TestBodiesLearn(t *testing.T) {
	const window, small, large = 1 << 20, 100, 8 << 20
	var b Bodies
	kind := KindOf("POST", "text/csv", false)
	for i, step := range []struct {
		sent  int64
		whole bool
		want  BodyClass
	}{
		{window, true, Unclear}, // gone before even an echo could begin
		{large, true, File},
		{window, true, File},
		{small, true, Unclear},
		{large, true, File},
		{large, false, Stream},
		{small, true, Stream},
		{large, true, Unclear}, // and never a file again
		{small, true, Unclear},
		{large, true, Unclear},
	} {
		if b.Ended(epoch, kind, step.sent, step.whole, window); b.Classify(epoch, kind, false) != step.want {
			t.Fatalf("step %d: class %d, want %d", i, b.Classify(epoch, kind, false), step.want)
		}
	}
	grpc := KindOf("POST", "application/grpc", false)
	if b.Ended(epoch, grpc, large, true, window); b.Classify(epoch, grpc, false) != Stream {
		t.Error("gRPC was taken for a file")
	}
	for i := range 10 * mostKinds {
		if b.Ended(epoch, KindOf("POST", strconv.Itoa(i), false), large, true, window); len(b.seen) > mostKinds {
			t.Fatalf("%d kinds are remembered", len(b.seen))
		}
	}
}

func TestJudgeAfterReadingAhead(t *testing.T) {
	for name, c := range map[string]struct {
		class BodyClass
		have  int
		whole bool
		want  Upload
	}{
		"a file that promptly ends": {File, SmallBody, true, Upload{}},
		"a file that is slow":       {File, 0, false, Upload{Size: -1}},
		"a large file":              {File, LargeBody + 1, false, Upload{Size: -1, MayLeave: true}},
		"a middling file":           {File, LargeBody - 1, true, Upload{Size: -1}},
		"unclear and slow":          {Unclear, 10, false, Upload{}},
		"unclear and large":         {Unclear, SmallBody + 1, false, Upload{Size: -1}},
		"a stream":                  {Stream, SmallBody + 1, false, Upload{}},
	} {
		if got := c.class.Judge(c.have, c.whole); got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestABodysClassExpires(t *testing.T) {
	var b Bodies
	kind := KindOf("POST", "text/csv", true)
	b.Ended(epoch, kind, 1, false, SmallBody)
	expect(t, "at once", b.Classify(epoch, kind, true), Stream)
	expect(t, "an hour later", b.Classify(epoch.Add(classLife*6), kind, true), File)
}
