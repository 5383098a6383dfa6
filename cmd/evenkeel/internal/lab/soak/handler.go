package soak

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// idField names a request in trailers, and in its reply along with the origin.
const idField = "Id"

// A ledger is what the servers have received.
type ledger struct {
	mu       sync.Mutex // It guards the fields below.
	seen     []uint64   // It has one bit for each id.
	repeated faults
	wrong    faults
}

// deliver records an id, and reports whether it had come before.
func (l *ledger) deliver(id uint64) (again bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	again = l.has(id)
	if grow := int(id/64) + 1 - len(l.seen); grow > 0 {
		l.seen = append(l.seen, make([]uint64, grow)...)
	}
	l.seen[id/64] |= 1 << (id % 64)
	return again
}

// has reports whether an id has been delivered. Its caller holds mu.
func (l *ledger) has(id uint64) bool {
	return id/64 < uint64(len(l.seen)) && l.seen[id/64]&(1<<(id%64)) != 0
}

// matches reads r to its end or its error, and reports how much came and whether
// that is how want begins.
func matches(r io.Reader, want, buffer []byte) (n int, same bool, err error) {
	for err == nil {
		var got int
		got, err = r.Read(buffer)
		if !bytes.HasPrefix(want[n:], buffer[:got]) {
			return n, false, nil
		}
		n += got
	}
	if err == io.EOF {
		err = nil
	}
	return n, true, err
}

// maxID keeps a garbled id from making the ledger huge.
const maxID = 1 << 33

// ServeHTTP checks a request against its script, and answers as that says.
func (r *replica) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	name := req.URL.RawQuery
	id, err := strconv.ParseUint(name, 10, 64)
	if err != nil || id > maxID || req.Host != r.origin.name {
		r.ledger.wrong.add("%s got a request for %s%s", r.origin.name, req.Host, req.URL)
		return
	}
	o := newScript(r.seed, id, r.origin.faultFree)
	if r.ledger.deliver(id) && o.unsafe() {
		r.ledger.repeated.add("%s got %s %d twice, the second time by %s", r.origin.name, o.method, id, req.Proto)
	}
	n, same, err := matches(req.Body, o.upload, make([]byte, min(len(o.upload)+1, 16<<10)))
	switch {
	case err != nil:
		panic(http.ErrAbortHandler) // The caller has left.
	case !same || n != len(o.upload) || req.Method != o.method || o.source == unsized && req.Trailer.Get(idField) != name:
		r.ledger.wrong.add("%s got request %d by %s with %d good bytes of %d, and the trailer %v",
			r.origin.name, id, req.Proto, n, len(o.upload), req.Trailer)
	}

	time.Sleep(o.think)
	switch o.fault {
	case dropConn:
		dropConnOf(req)
		fallthrough
	case resetBeforeHead:
		panic(http.ErrAbortHandler)
	}
	w.Header().Set(idField, r.origin.name+name)
	if r.datagrams != nil {
		w.Header().Set("Alt-Svc", `h3=":443"`) // The directory gives the real ports.
	}
	if req.ProtoMajor == 3 && o.framing == closing {
		o.framing = sized // quic-go would send the field, which HTTP/3 forbids.
	}
	o.answer(w, name)
}

func (o *script) answer(w http.ResponseWriter, name string) {
	if o.hints {
		w.WriteHeader(http.StatusEarlyHints)
	}
	header, body := w.Header(), o.reply
	header.Set("Content-Type", "application/octet-stream")
	switch o.framing {
	case chunked:
		header.Set("Trailer", "Last")
		defer header.Set("Last", name)
	case zipped:
		var packed bytes.Buffer
		z, _ := gzip.NewWriterLevel(&packed, gzip.HuffmanOnly) // The level is valid, and a Buffer does not fail.
		_, _ = z.Write(body)
		z.Close()
		body = packed.Bytes()
		header.Set("Content-Encoding", "gzip")
	case closing:
		header.Set("Connection", "close")
		fallthrough
	case sized:
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	// A write fails only because the caller has left.
	if o.midway > 0 || o.fault == resetInBody {
		_, _ = w.Write(body[:len(body)/2])
		_ = http.NewResponseController(w).Flush()
		time.Sleep(o.midway)
		body = body[len(body)/2:]
	}
	if o.fault == resetInBody {
		panic(http.ErrAbortHandler)
	}
	_, _ = w.Write(body)
}
