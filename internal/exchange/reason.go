package exchange

// Reason is why a conn ended. The zero value is none.
type Reason uint8

// The reasons. Their names are metric labels, and so never change.
const (
	PeerClosed    Reason = iota + 1 // the server hung up with no exchange under way
	NotReusable                     // either side said so, or the framing needs it
	Broken                          // an I/O error in an exchange
	ProtocolError                   // the server broke the protocol, or sent stray bytes
	Cancelled                       // an exchange was abandoned and could not be salvaged
	SalvageFailed                   // the rest of the reply was too late or too long
	Upgraded                        // the caller took the conn over
	GoAway                          // the server asked us to leave
	Dead                            // the peer stopped answering
	IdleTimeout                     // unused for the user's limit or the server's
	Surplus                         // more than demand needs, or descriptors are short
	MaxAge                          // too old, or out of stream ids
	AddressGone                     // its address was removed or ejected
	Rotated                         // its client certificate was replaced
	Shutdown                        // CloseIdleConnections or Close

	// Reasons is the length of an array indexed by Reason.
	Reasons
)

var reasonNames = [Reasons]string{
	PeerClosed:    "peer_closed",
	NotReusable:   "not_reusable",
	Broken:        "broken",
	ProtocolError: "protocol_error",
	Cancelled:     "cancelled",
	SalvageFailed: "salvage_failed",
	Upgraded:      "upgraded",
	GoAway:        "goaway",
	Dead:          "dead_peer",
	IdleTimeout:   "idle_timeout",
	Surplus:       "surplus",
	MaxAge:        "max_age",
	AddressGone:   "address_gone",
	Rotated:       "certificate_rotated",
	Shutdown:      "shutdown",
}

func (r Reason) String() string { return reasonNames[r] }
