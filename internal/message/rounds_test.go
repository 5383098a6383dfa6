package message

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// told is a Watcher that passes on the time at which it is told.
type told chan time.Time

func (c told) ContextEnded(error) { c <- time.Now() }

// A user makes exchanges on one conn.
type user struct {
	Post
	born time.Time
}

func newUser(r *Rounds) *user { return &user{Post: Post{Rounds: r}, born: time.Now()} }

func (u *user) begin(ctx context.Context, to Watcher) *Watch {
	w := new(Watch)
	w.Start(ctx, to, &u.Post, time.Since(u.born))
	return w
}

// work makes n exchanges that each take so long, and counts those that were in the rounds.
func (u *user) work(t *testing.T, n int, each time.Duration) (inRounds int) {
	for range n {
		ctx, cancel := context.WithCancel(t.Context())
		to := make(told, 1)
		w := u.begin(ctx, to)
		if w.post != nil {
			inRounds++
		}
		time.Sleep(each)
		w.Stop()
		cancel()
		synctest.Wait()
		if len(to) > 0 {
			t.Fatal("an exchange was told of a cancel that came after its end")
		}
	}
	return inRounds
}

func TestRoundsTellOfACancelWithinOneRound(t *testing.T) {
	for after := time.Duration(0); after < 3*maxRounds*roundEvery; after += roundEvery / 3 {
		synctest.Test(t, func(t *testing.T) {
			u := newUser(new(Rounds))
			u.work(t, 2*busyScore, roundEvery/10)
			ctx, cancel := context.WithCancel(t.Context())
			to := make(told, 2)
			w := u.begin(ctx, to)
			defer w.Stop()
			if w.post == nil {
				t.Fatal("a busy conn is not in the rounds")
			}
			time.Sleep(after)
			cancel()
			cancelled, allowed := time.Now(), roundEvery
			if after > (maxRounds+1)*roundEvery {
				allowed = 0
			}
			if late := (<-to).Sub(cancelled); late > allowed {
				t.Errorf("a cancel after %v was told %v late", after, late)
			}
			time.Sleep(2 * restTime)
			if len(to) > 0 {
				t.Error("it was told twice")
			}
			u.Rounds.mu.Lock()
			defer u.Rounds.mu.Unlock()
			if u.Rounds.going {
				t.Error("the rounds go on with nothing to look at")
			}
		})
	}
}

func TestRoundsAreOnlyForBusyConns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 1000
		if got := newUser(new(Rounds)).work(t, n, roundEvery/10); got != n-busyScore {
			t.Errorf("%d of %d quick exchanges were in the rounds", got, n)
		}
		if got := newUser(new(Rounds)).work(t, n, 2*busyGap); got != 0 {
			t.Errorf("%d slow exchanges were in the rounds", got)
		}
		// One conn at this rate is busy, but saves less than the rounds cost.
		if got := newUser(new(Rounds)).work(t, n, roundEvery); got > 2*trialRounds {
			t.Errorf("%d exchanges kept up rounds that did not pay", got)
		}
		time.Sleep(2 * restTime)
	})
}
