package load

// The ways in which the lab sets up Evenkeel. A run with either is refused
// until the transport defines them.
const (
	Evenkeel Client = "evenkeel"
	Hedged   Client = "hedged"
)
