package scenario

import (
	"fmt"
	"net/http"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/server"
)

var throughput = lab.Figure{Key: "mbit_per_s", Title: "throughput", Unit: lab.Mbits}

// bulk is one large body, as the first request to its origin.
type bulk struct {
	request    load.Request
	replyBytes int
	listen     server.Listen
	protocol   int // It applies to Evenkeel, and zero lets it choose.
	bits       float64
	rtt        time.Duration
}

func uploadWork() bulk {
	return bulk{
		request:    load.Request{Method: http.MethodPut, BodyBytes: 96e6},
		replyBytes: lab.ReplyBytes,
		listen:     server.Listen{HTTP2: true, Window: 64 << 10},
		bits:       300e6, rtt: 40 * time.Millisecond,
	}
}

func upload() lab.Scenario {
	return uploadWork().scenario("upload", "96 MB to a server whose HTTP/2 windows are 64 KiB")
}

func uploadStream() lab.Scenario {
	b := uploadWork()
	b.request.UnknownLength = true
	b.request.Header = http.Header{"Content-Type": {"application/octet-stream"}}
	return b.scenario("upload-stream", "the upload with a body of unknown length")
}

func download() lab.Scenario {
	b := bulk{replyBytes: 200e6, listen: server.Listen{HTTP2: true}, protocol: 2, bits: 400e6, rtt: 100 * time.Millisecond}
	return b.scenario("download", "200 MB from a distant server on a fast path")
}

func (b bulk) scenario(name, summary string) lab.Scenario {
	return lab.Scenario{
		Name: name, Summary: summary, UsesLink: true,
		Contenders: []lab.Contender{stockHTTP1, stockHTTP2, lab.Evenkeel},
		Columns:    []lab.Figure{throughput, lab.Dials, lab.CallerBusy, lab.ServerBusy},
		Run:        b.run,
		Judge: func(r *lab.Result) []lab.Check {
			ratio := ofEvenkeel(r, throughput) / r.Get(stockHTTP1.Name, throughput)
			return []lab.Check{lab.AtLeast("Evenkeel's throughput against net/http's on HTTP/1.1", ratio, 0.9, lab.Ratio), noErrors(r)}
		},
	}
}

func (b bulk) run(s *lab.Stage, c lab.Contender) (*lab.Trial, error) {
	rtt := s.RTT.Or(b.rtt)
	if err := s.Distance(rtt, b.bits); err != nil {
		return nil, err
	}
	srv, err := s.Origin(b.listen, server.Behavior{ReplyBytes: b.replyBytes})
	if err != nil {
		return nil, err
	}
	t, err := s.Drive(c, load.Plan{
		URLs: srv.URLs(), Request: b.request, Want: load.Want{Protocol: b.protocol, Bytes: b.replyBytes},
		Waves: 1, Deadline: s.Deadline.Or(longDeadline),
	})
	if err != nil {
		return nil, err
	}
	t.Work += fmt.Sprintf(" %s, RTT %v.", lab.Mbits.Format(b.bits/1e6), rtt)

	var moved int64
	sample := t.Outcome.Samples[0]
	switch sample.Result {
	case load.InTime:
		moved = int64(max(b.request.BodyBytes, b.replyBytes))
	case load.TimedOut:
		moved = max(int64(sample.Bytes), t.Logs[0].Last().BodyBytes)
		t.Notes = append(t.Notes, fmt.Sprintf("stopped at the deadline, with %.0f MB moved", float64(moved)/1e6))
	}
	t.Set(throughput, float64(moved)*8/1e6/sample.Latency().Seconds())
	return t, nil
}
