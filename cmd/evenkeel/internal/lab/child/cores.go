package child

// Split divides the cores into one, and the rest. With a single core, both
// are that core.
func Split() (one, rest []int) {
	cores := Cores()
	last := len(cores) - 1
	return cores[last:], cores[:max(1, last)]
}

func firstCores(n int) []int {
	cores := make([]int, n)
	for i := range cores {
		cores[i] = i
	}
	return cores
}
