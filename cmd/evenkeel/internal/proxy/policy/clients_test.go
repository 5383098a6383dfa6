package policy

import (
	"strconv"
	"testing"
	"time"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

func TestAFloodOfClientsFreesNoOtherAndTakesBoundedMemory(t *testing.T) {
	l := NewGuards(config.Policy{RateLimit: config.RateLimit{PerSecond: 0.5, Burst: 3, PerClient: true}}, Guards{}).Limit
	now := time.Now()
	expect := func(client string, want time.Duration) {
		t.Helper()
		if wait, ok := l.AllowClient(now, client); wait != want || ok != (want == 0) {
			t.Fatalf("%s: got %v, %t; want %v", client, wait, ok, want)
		}
	}
	for range 3 {
		expect("greedy", 0)
	}
	for i := range 4 * bucketSets * setSize {
		if _, ok := l.AllowClient(now, strconv.Itoa(i)); !ok {
			t.Fatalf("newcomer %d was refused", i)
		}
	}
	if len(l.clients.sets) > bucketSets {
		t.Errorf("there are %d sets", len(l.clients.sets))
	}
	expect("greedy", 2*time.Second)
	now = now.Add(2 * time.Second)
	expect("greedy", 0)
	expect("greedy", 2*time.Second)
	now = now.Add(time.Hour)
	for range 3 {
		expect("greedy", 0)
	}
	expect("greedy", 2*time.Second)
}
