package admit

import (
	"io"
	"net/http"
	"sync/atomic"
)

// RefusedHeader marks a reply as a refusal, with the value "overload" or
// "deadline". It is for people and metrics. It does not make a request safe to
// repeat, since a tier that has done work of its own may have relayed the reply.
const RefusedHeader = "Evenkeel-Refused"

// Stats counts the requests that all the handlers of this process have refused,
// by the value of [RefusedHeader].
type Stats struct {
	Overload uint64 `json:"overload"`
	Deadline uint64 `json:"deadline"`
}

// ReadStats returns the counts since the process started.
func ReadStats() Stats {
	return Stats{Overload: forOverload.count.Load(), Deadline: forDeadline.count.Load()}
}

// A refusal is one reason not to serve a request, with its reply.
type refusal struct {
	reason, retryAfter, body string
	status                   int
	count                    atomic.Uint64
}

var (
	forOverload = refusal{reason: "overload", status: http.StatusServiceUnavailable, retryAfter: "1", body: "server overloaded\n"}
	forDeadline = refusal{reason: "deadline", status: http.StatusGatewayTimeout, body: "deadline passed before the request could start\n"}
)

func (r *refusal) write(w http.ResponseWriter) {
	header := w.Header()
	header[RefusedHeader] = []string{r.reason}
	header["Content-Type"] = []string{"text/plain; charset=utf-8"}
	if r.retryAfter != "" {
		header["Retry-After"] = []string{r.retryAfter}
	}
	w.WriteHeader(r.status)
	_, _ = io.WriteString(w, r.body) // It fails only if the caller has gone.
}
