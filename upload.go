package evenkeel

import (
	"net/http"

	"evenkeel.example/evenkeel/internal/message"
	"evenkeel.example/evenkeel/internal/pool"
	"evenkeel.example/evenkeel/internal/tune"
)

// classifyBody decides whether the body needs a conn of its own. It returns the
// body's kind if the origin is to learn from how the server takes it.
func (c *call) classifyBody() (learn tune.Kind) {
	if c.body == nil || c.Upload == UploadShared {
		return learn
	}
	size := c.body.Length()
	if c.Upload == UploadBulk {
		c.want.Upload = tune.Upload{Size: size, MayLeave: !c.want.GRPC, Forced: true}
		return learn
	}
	sized := size >= 0
	if sized && size <= tune.SmallBody {
		return learn
	}
	kind := tune.KindOf(message.Method(c.req), message.First(c.req.Header, "Content-Type"), sized)
	stored := sized && c.body.Stored()
	// A body that can be had again most likely exists already.
	class, muxed := c.origin.Classify(kind, stored || c.req.GetBody != nil)
	if !muxed {
		return learn
	}
	var have int
	var whole bool
	if (class == tune.File || class == tune.Unclear && !sized) && !stored && !message.ExpectsContinue(c.req) {
		have, whole = c.body.Peek(c.ctx, tune.SmallBody+1, tune.PromptBody)
		if class == tune.File && !sized && !whole && (!tune.Paused(have) || c.req.GetBody != nil) && c.origin.MayMoveUnsized() {
			have, whole = c.body.Peek(c.ctx, tune.LargeBody, tune.BulkBody)
		}
	}
	if sized {
		c.want.Upload = class.JudgeSized(size, have)
	} else {
		c.want.Upload = class.Judge(have, whole)
	}
	if kind.Streams() {
		return learn
	}
	return kind
}

// openBody returns the body for an attempt, and has a copy kept of what a
// server might send back unprocessed.
func (c *call) openBody(lease *pool.Lease, http1 bool) *message.Reader {
	switch {
	case lease.Moved() && c.want.Upload.Size < 0:
		return c.body.Open(message.KeepMuch)
	case lease.Moved() || lease.Unproven || !http1:
		return c.body.Open(message.KeepSome)
	}
	return c.body.Open(message.KeepNone)
}

// moveRefused reports whether resp refuses only our moving the body to HTTP/1.1.
// If so, this body and the origin's next ones are to stay on HTTP/2.
func (c *call) moveRefused(lease *pool.Lease, resp *http.Response) bool {
	if !lease.Moved() {
		return false
	}
	refusal := c.want.Upload.Refusal(resp.StatusCode)
	if refusal == tune.NoRefusal {
		return false
	}
	c.origin.MoveRefused(refusal)
	c.want.Upload.MayLeave = false
	return true
}
