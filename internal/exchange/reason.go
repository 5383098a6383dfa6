package exchange

// Reason is why a conn ended. The zero value is none.
type Reason uint8

// The reasons. Their names are metric labels, and so never change.
const (
	PeerClosed    Reason = iota + 1 // The server hung up with no exchange under way.
	NotReusable                     // Either side said so, or the framing needs it.
	Broken                          // An exchange met an I/O error.
	ProtocolError                   // The server broke the protocol, or sent stray bytes.
	Cancelled                       // An exchange was abandoned and could not be salvaged.
	SalvageFailed                   // The rest of the reply was too late or too long.
	Upgraded                        // The caller took the conn over.
	GoAway                          // The server asked us to leave.
	Dead                            // The peer stopped answering.
	IdleTimeout                     // The conn was unused for the user's limit or the server's.
	Surplus                         // Demand needs fewer conns, or descriptors are short.
	MaxAge                          // The conn is too old, or out of stream ids.
	AddressGone                     // Its address was removed, or set aside.
	Rotated                         // Its client certificate or its roots were replaced.
	Shutdown                        // CloseIdleConnections or Close was called.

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
