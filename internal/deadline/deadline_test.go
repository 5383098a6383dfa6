package deadline

import (
	"net/http"
	"testing"
	"time"
)

func TestTimeout(t *testing.T) {
	const none = -1
	for _, c := range []struct {
		header http.Header
		want   time.Duration
	}{
		{nil, none},
		{http.Header{Envoy: {"250"}}, 250 * time.Millisecond},
		{http.Header{Envoy: {"86400000"}}, Longest},
		{http.Header{Envoy: {"0", "", "-5", "+5", "1.5", "5ms", "1_0", "0x10", "86400001", "18446744073709551616"}}, none},
		{http.Header{Connect: {"0000000007"}}, 7 * time.Millisecond},
		{http.Header{Connect: {"0"}}, 0},
		{http.Header{Connect: {"00000000007", "9999999999"}}, none},
		{http.Header{GRPC: {"2H"}}, 2 * time.Hour},
		{http.Header{GRPC: {"2M"}}, 2 * time.Minute},
		{http.Header{GRPC: {"2S"}}, 2 * time.Second},
		{http.Header{GRPC: {"2m"}}, 2 * time.Millisecond},
		{http.Header{GRPC: {"2u"}}, 2 * time.Microsecond},
		{http.Header{GRPC: {"99999999n"}}, 99999999},
		{http.Header{GRPC: {"0n"}}, 0},
		{http.Header{GRPC: {"", "S", "5", "55", "5s", "-5S", "100000000n", "99999999H"}}, none},
		{http.Header{Envoy: {"900", "30", "x"}, GRPC: {"1S"}, Connect: {"40"}}, 30 * time.Millisecond},
		{http.Header{Envoy: {"900"}, GRPC: {"20m"}, Connect: {"40"}}, 20 * time.Millisecond},
	} {
		got, ok := Timeout(c.header)
		if !ok {
			got = none
		}
		if got != c.want {
			t.Errorf("%v: got %v, want %v", c.header, got, c.want)
		}
	}
}
