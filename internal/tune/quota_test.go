package tune

import (
	"testing"
	"time"
)

func TestQuota(t *testing.T) {
	now := time.Unix(1e9, 0)
	var q Quota
	for _, taken := range []int{3, 3, 900, 1000} {
		if q.Ended(now, taken); q.Near(now, 1e6) {
			t.Fatalf("a quota was learned from %d", taken)
		}
	}
	q.Ended(now, 1000)
	if q.Near(now, 749) || !q.Near(now, 750) {
		t.Error("a conn is not replaced at three quarters of the quota")
	}
	if q.Near(now.Add(quotaLife), 1000) {
		t.Error("the quota is never forgotten")
	}
}
