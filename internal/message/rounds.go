package message

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Registering with a context and leaving it again costs a quick request a twentieth
// of its CPU (lab scenario cost). So where thousands of requests a second pass on a
// few conns, their contexts are looked at in rounds instead. A cancel is then
// noticed up to one round late.
const (
	roundEvery = time.Millisecond

	// A conn scores one for an exchange begun within busyGap of its last, and loses
	// gapPenalty for any other. From busyScore on, it is in the rounds.
	busyGap                         = 4 * time.Millisecond
	gapPenalty, busyScore, maxScore = 8, 32, 64
	// An exchange that outlasts maxRounds registers after all.
	maxRounds = 8

	// A round costs what leastExchanges save. If trialRounds see fewer than that
	// each, the rounds rest for restTime.
	leastExchanges, trialRounds = 4, 16
	restTime                    = time.Second
)

// Rounds looks at the contexts of a transport's busiest conns. It has a timer only
// while there are some. The zero value is ready.
type Rounds struct {
	resting atomic.Bool

	mu    sync.Mutex // It guards the fields below.
	posts []*Post
	timer *time.Timer
	going bool // A round is due or under way.

	// These belong to the round under way.
	visiting          []*Post
	rounds, exchanges int
}

// A Post is one conn's place in the rounds. It holds one exchange at a time.
type Post struct {
	Rounds *Rounds

	// These belong to whoever is using the conn.
	score int
	last  time.Duration

	mu      sync.Mutex // It guards the fields below.
	ctx     context.Context
	to      Watcher     // It is nil unless an exchange is to be looked at.
	stop    func() bool // It is set once that exchange has registered instead.
	age     int         // That exchange has seen so many rounds.
	begun   int         // So many exchanges have begun since the last round.
	visited bool        // The rounds list the post.
}

// busy counts an exchange that begins at now, on any steady clock.
func (p *Post) busy(now time.Duration) bool {
	if now-p.last > busyGap {
		p.score = max(p.score-gapPenalty, 0)
	}
	p.last = now
	return p.score >= busyScore && !p.Rounds.resting.Load()
}

// count is for an exchange whose context may end.
func (p *Post) count() {
	if p != nil {
		p.score = min(p.score+1, maxScore)
	}
}

func (p *Post) hold(ctx context.Context, to Watcher) {
	p.mu.Lock()
	join := !p.visited
	p.ctx, p.to, p.age, p.visited = ctx, to, 0, true
	p.begun++
	p.mu.Unlock()
	if join {
		p.Rounds.add(p)
	}
}

func (p *Post) release() {
	p.mu.Lock()
	stop := p.stop
	p.ctx, p.to, p.stop = nil, nil, nil
	p.mu.Unlock()
	if stop != nil {
		stop()
	}
}

// visit looks at the context under the lock, so that none is touched after its
// exchange has ended. A post that is not to stay has its exchange register.
func (p *Post) visit(last bool) (begun int, stays bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.age++
	if p.to != nil && (last || p.age > maxRounds || p.ctx.Err() != nil) {
		p.stop = register(p.ctx, p.to)
		p.ctx, p.to = nil, nil
	}
	begun, p.begun = p.begun, 0
	p.visited = !last && p.age <= maxRounds
	return begun, p.visited
}

func (r *Rounds) add(p *Post) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.posts = append(r.posts, p)
	if r.going {
		return
	}
	r.going = true
	if r.timer == nil {
		r.timer = time.AfterFunc(roundEvery, r.round)
	} else {
		r.timer.Reset(roundEvery)
	}
}

func (r *Rounds) round() {
	r.mu.Lock()
	r.posts, r.visiting = r.visiting, r.posts
	r.mu.Unlock()

	wasted := r.rounds == trialRounds && r.exchanges < trialRounds*leastExchanges
	if r.rounds == trialRounds {
		r.rounds, r.exchanges = 0, 0
	}
	if wasted {
		r.resting.Store(true)
		time.AfterFunc(restTime, func() { r.resting.Store(false) })
	}
	r.rounds++
	staying := r.visiting[:0]
	for _, p := range r.visiting {
		begun, stays := p.visit(wasted)
		r.exchanges += begun
		if stays {
			staying = append(staying, p)
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.posts = append(r.posts, staying...)
	clear(r.visiting)
	r.visiting, r.going = r.visiting[:0], len(r.posts) > 0
	if r.going {
		r.timer.Reset(roundEvery)
	}
}
