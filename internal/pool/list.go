package pool

import "slices"

// list is a doubly linked list whose nodes lie inside their values, so that it
// allocates nothing and a value leaves it in constant time.
type list[T any] struct {
	first, last *node[T]
	len         int
}

// node is a value's place in at most one list.
type node[T any] struct {
	in         *list[T]
	prev, next *node[T]
	value      *T
}

// push moves a node to the end of l, from wherever it was.
func (l *list[T]) push(n *node[T], value *T) {
	n.unlink()
	*n = node[T]{in: l, prev: l.last, value: value}
	if l.last == nil {
		l.first = n
	} else {
		l.last.next = n
	}
	l.last = n
	l.len++
}

// unlink takes the node out of its list, if it is in one.
func (n *node[T]) unlink() {
	l := n.in
	if l == nil {
		return
	}
	if n.prev == nil {
		l.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.last = n.prev
	} else {
		n.next.prev = n.prev
	}
	l.len--
	*n = node[T]{}
}

func (n *node[T]) get() *T {
	if n == nil {
		return nil
	}
	return n.value
}

// oldest and newest are nil for an empty list.
func (l *list[T]) oldest() *T { return l.first.get() }
func (l *list[T]) newest() *T { return l.last.get() }

// values is a copy of the list, which may change while the copy is gone through.
func (l *list[T]) values() []*T {
	all := make([]*T, 0, l.len)
	for n := l.first; n != nil; n = n.next {
		all = append(all, n.value)
	}
	return all
}

// remove deletes v from a short slice, and keeps the order.
func remove[T comparable](s []T, v T) []T {
	return slices.DeleteFunc(s, func(other T) bool { return other == v })
}
