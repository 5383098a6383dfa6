// Package fleet tests the transport against a real DNS server, and against a
// link that stops carrying packets.
package fleet
