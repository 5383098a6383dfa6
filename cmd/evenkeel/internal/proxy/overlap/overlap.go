// Package overlap finds a path that some regular expressions all match, and
// that others do not. It runs their automata side by side over every input.
package overlap

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode"
)

// maxSteps bounds a search to a fraction of a second. Patterns that people
// write for routes take some thousands.
const maxSteps = 1 << 19

// A Pattern is a regular expression that may match anywhere in a path.
type Pattern struct {
	prog     *syntax.Prog
	anchored bool // A match can begin only where the path does.
}

// MustCompile is for an expression that package regexp has accepted.
func MustCompile(expression string) *Pattern {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		panic(err)
	}
	prog, err := syntax.Compile(tree.Simplify())
	if err != nil {
		panic(err)
	}
	p := &Pattern{prog: prog}
	waiting, matched := p.follow([]uint32{uint32(prog.Start)}, ^syntax.EmptyBeginText)
	p.anchored = len(waiting) == 0 && !matched
	return p
}

// progress is how far a pattern has come in a path.
type progress struct {
	next    []uint32 // These instructions follow the last character.
	matched bool
}

// edge stands for the character before a path's first, or after its last.
const edge rune = -1

// follow returns the instructions that wait for a character, given the
// assertions that hold here.
func (p *Pattern) follow(todo []uint32, holds syntax.EmptyOp) (waiting []uint32, matched bool) {
	seen := map[uint32]bool{}
	for len(todo) > 0 {
		pc := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if seen[pc] {
			continue
		}
		seen[pc] = true
		switch inst := &p.prog.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return nil, true
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holds == 0 {
				todo = append(todo, inst.Out)
			}
		default:
			waiting = append(waiting, pc)
		}
	}
	return waiting, false
}

func (p *Pattern) step(from progress, last, c rune) (to progress) {
	if from.matched {
		return from
	}
	waiting, matched := p.follow(append(slices.Clone(from.next), uint32(p.prog.Start)), syntax.EmptyOpContext(last, c))
	for _, pc := range waiting {
		if inst := &p.prog.Inst[pc]; inst.MatchRune(c) {
			to.next = append(to.next, inst.Out)
		}
	}
	slices.Sort(to.next)
	return progress{slices.Compact(to.next), matched}
}

func (p *Pattern) hopeless(at progress) bool { return p.anchored && !at.matched && len(at.next) == 0 }

// Lead is ASCII text with which, but for letter case, every path that p matches begins.
func (p *Pattern) Lead() string {
	var lead []rune
	for pc := uint32(p.prog.Start); p.anchored && len(lead) < len(p.prog.Inst); {
		waiting, _ := p.follow([]uint32{pc}, ^syntax.EmptyOp(0))
		if len(waiting) != 1 {
			break
		}
		inst := &p.prog.Inst[waiting[0]]
		if len(inst.Rune) != 1 || inst.Rune[0] > unicode.MaxASCII {
			break
		}
		lead, pc = append(lead, inst.Rune[0]), inst.Out
	}
	return string(lead)
}

// MayBegin reports, quickly, whether a path that p matches might begin with an
// ASCII text in some letter case. Characters beyond ASCII end the comparison.
func (p *Pattern) MayBegin(text string) bool {
	var at progress
	last := edge
	for _, c := range text {
		if c > unicode.MaxASCII {
			break
		}
		to := p.step(at, last, c)
		for other := unicode.SimpleFold(c); other != c; other = unicode.SimpleFold(other) {
			if other <= unicode.MaxASCII {
				to.next = append(to.next, p.step(at, last, other).next...)
			}
		}
		if p.hopeless(to) {
			return false
		}
		at, last = to, c
	}
	return true
}

// A state is where all the patterns of a search are after some path.
type state struct {
	path string
	last rune
	at   []progress
}

// key is equal for states that no continuation can tell apart.
func (s state) key() string {
	key := []byte{byte(syntax.EmptyOpContext(s.last, ' '))}
	for _, at := range s.at {
		count := uint32(len(at.next)) + 1
		if at.matched {
			count = 0
		}
		key = binary.LittleEndian.AppendUint32(key, count)
		for _, pc := range at.next {
			key = binary.LittleEndian.AppendUint32(key, pc)
		}
	}
	return string(key)
}

// Find returns a shortest path that matches each of all and none of except. If
// the patterns are too intricate to tell, possible is true and path is empty.
func Find(all, except []*Pattern) (path string, possible bool) {
	patterns := slices.Concat(all, except)
	advance := func(from state, c rune) (to state, alive bool) {
		to = state{from.path + string(c), c, make([]progress, len(patterns))}
		for i, p := range patterns {
			to.at[i] = p.step(from.at[i], from.last, c)
			wanted := i < len(all)
			if wanted && (p.hopeless(to.at[i]) || c == edge && !to.at[i].matched) || !wanted && to.at[i].matched {
				return to, false
			}
		}
		return to, true
	}
	first, alive := advance(state{last: edge, at: make([]progress, len(patterns))}, '/')
	if !alive {
		return "", false
	}
	characters, seen, steps := alphabet(patterns), map[string]bool{}, 0
	for queue := []state{first}; len(queue) > 0; queue = queue[1:] {
		if _, found := advance(queue[0], edge); found {
			return queue[0].path, true
		}
		for _, at := range queue[0].at {
			steps += len(characters) * (1 + len(at.next))
		}
		if steps > maxSteps {
			return "", true
		}
		for _, c := range characters {
			if next, alive := advance(queue[0], c); alive && !seen[next.key()] {
				seen[next.key()] = true
				queue = append(queue, next)
			}
		}
	}
	return "", false
}

// alphabet has a character from each range that the patterns treat alike. Small
// letters come first, and control characters last, to make examples readable.
func alphabet(patterns []*Pattern) []rune {
	starts := []rune{0, '\n', '\n' + 1, '0', '9' + 1, 'A', 'Z' + 1, '_', '_' + 1, 'a', 'z' + 1}
	for _, p := range patterns {
		for _, inst := range p.prog.Inst {
			for i, c := range inst.Rune {
				starts = append(starts, c+rune(i%2)) // They come in pairs of first and last, or alone.
			}
			if len(inst.Rune) == 1 {
				c := inst.Rune[0]
				starts = append(starts, c+1)
				for other := unicode.SimpleFold(c); other != c; other = unicode.SimpleFold(other) {
					starts = append(starts, other, other+1)
				}
			}
		}
	}
	starts = slices.DeleteFunc(starts, func(c rune) bool { return c > unicode.MaxRune })
	slices.Sort(starts)
	starts = slices.Compact(starts)
	letters, _ := slices.BinarySearch(starts, 'a')
	others, _ := slices.BinarySearch(starts, 'z'+1)
	printable, _ := slices.BinarySearch(starts, '-')
	return slices.Concat(starts[letters:others], starts[printable:letters], starts[others:], starts[:printable])
}
