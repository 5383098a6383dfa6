package report

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

// CSV writes every request, warm-up included, in the twelve columns that Vegeta
// reads, with no header line. The attack's name is SCENARIO/CONTENDER/RUN. No
// cell holds a server's text, or starts with a user's.
func (rep *Report) CSV(w io.Writer) error {
	out := csv.NewWriter(w)
	for _, r := range rep.Results {
		for _, row := range r.Rows {
			for run, t := range row.Trials {
				if t.Outcome == nil {
					continue
				}
				attack := fmt.Sprintf("%s/%s/%d", r.Title(), row.Contender.Name, run+1)
				for n := range t.Outcome.Samples {
					if err := out.Write(vegetaRecord(attack, t, n)); err != nil {
						return err
					}
				}
			}
		}
	}
	out.Flush()
	return out.Error()
}

func vegetaRecord(attack string, t *lab.Trial, n int) []string {
	s := t.Outcome.Samples[n]
	// Vegeta judges by the status alone, so a late or wrong 200 must have none.
	status, failure := int(s.Status), ""
	if s.Result != load.InTime {
		failure = s.Result.String()
		if status < http.StatusBadRequest {
			status = 0
		}
	}
	return []string{
		strconv.FormatInt(t.Start.Add(s.Due()).UnixNano(), 10),
		strconv.Itoa(status),
		strconv.FormatInt(s.Latency().Nanoseconds(), 10),
		strconv.Itoa(t.Plan.Request.BodyBytes),
		strconv.FormatUint(uint64(s.Bytes), 10),
		failure,
		"", // The reply's body is left out.
		attack,
		strconv.Itoa(n),
		cmp.Or(t.Plan.Request.Method, http.MethodGet),
		t.Plan.URLs[n%len(t.Plan.URLs)],
		"", // The reply's header is left out.
	}
}
