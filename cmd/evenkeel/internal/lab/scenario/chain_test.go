package scenario

import (
	"math"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/load"
)

func TestSweepFindsTheHighestRateAndTwiceThat(t *testing.T) {
	for limit, want := range map[float64]float64{4100: 4000, 1100: 1000, 600: 500, 1: 0} {
		steps, highest, _ := sweep(1000, func(rate float64) (*lab.Trial, error) {
			trial := &lab.Trial{Figures: map[string]float64{}, Plan: load.Plan{Rate: rate}}
			trial.Set(lab.InTime, 0)
			if stumble := math.Round(rate) == 2000; rate <= limit && !stumble {
				trial.Set(lab.InTime, chainPassShare)
			}
			return trial, nil
		})
		var got, twice float64
		if highest >= 0 {
			got, twice = math.Round(steps[highest].Plan.Rate), math.Round(steps[highest+2].Plan.Rate)
		}
		if got != want || twice != 2*want {
			t.Errorf("with a limit of %v: got %v and %v, want %v", limit, got, twice, want)
		}
	}
}
