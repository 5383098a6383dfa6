package simtest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var errNoResumption = errors.New("this server resumes nothing")

// ticketRefusals are the ways in which a server may turn a ticket down. Each
// calls refuse, and acts up if that is true.
var ticketRefusals = map[string]func(config *tls.Config, c net.Conn, refuse func() bool){
	"alert":   atTicket(func(net.Conn) {}),
	"hang-up": atTicket(func(c net.Conn) { c.Close() }),
	"silence": atTicket(func(net.Conn) { time.Sleep(time.Minute) }),
	"late alert": func(config *tls.Config, _ net.Conn, refuse func() bool) {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			if state.DidResume && refuse() {
				time.Sleep(time.Millisecond) // The request has been written by then.
				return errNoResumption
			}
			return nil
		}
	},
}

func atTicket(act func(net.Conn)) func(*tls.Config, net.Conn, func() bool) {
	return func(config *tls.Config, c net.Conn, refuse func() bool) {
		config.UnwrapSession = func(ticket []byte, state tls.ConnectionState) (*tls.SessionState, error) {
			if len(ticket) > 0 && refuse() {
				act(c)
				return nil, errNoResumption
			}
			return config.DecryptTicket(ticket, state)
		}
	}
}

// perConn lets change adapt the server's TLS to each conn.
func perConn(change func(*tls.Config, net.Conn)) func(*http.Server) {
	return func(s *http.Server) {
		protocols := []string{"http/1.1"}
		if s.Protocols.HTTP2() {
			protocols = []string{"h2"}
		}
		s.TLSConfig.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			config := &tls.Config{Certificates: []tls.Certificate{ServerCert}, NextProtos: protocols}
			config.SetSessionTicketKeys([][32]byte{{1}})
			change(config, hello.Conn)
			return config, nil
		}
	}
}

func (w *World) postOnNewConn() {
	w.Helper()
	if err := w.Try(http.MethodPost, SecureURL, time.Minute); err != nil {
		w.Error(err)
	}
	w.CloseIdleConnections()
	synctest.Wait()
}

func TestRefusedTicketCostsNoRequestAndIsRememberedForAWhile(t *testing.T) {
	for name, refusal := range ticketRefusals {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			t.Run(fmt.Sprint(name, " ", tls.VersionName(version)), func(t *testing.T) {
				InBothProtocols(t, func(w *World, http2 bool) {
					var refused atomic.Int64
					var cured atomic.Bool
					w.TLSClientConfig.MaxVersion = version
					h := w.Serve("10.0.0.1", http2, SayOK, perConn(func(config *tls.Config, c net.Conn) {
						refusal(config, c, func() bool { return !cured.Load() && refused.Add(1) > 0 })
					}))
					for range 6 {
						w.postOnNewConn()
					}
					Within(w, "requests served", h.Requests.Load(), 6, 6)
					Within(w, "tickets refused", refused.Load(), 1, 2)
					cured.Store(true)
					before := w.Origin().ResumedHandshakes
					for range 3 {
						time.Sleep(4 * time.Minute)
						w.postOnNewConn()
					}
					Within(w, "sessions resumed", w.Origin().ResumedHandshakes-before, 1, 1)
				})
			})
		}
	}
}

func TestHangUpOnAResumedConnRepeatsOnlyWhatIsSafeToRepeat(t *testing.T) {
	for method, served := range map[string]int64{http.MethodGet: 3, http.MethodPost: 2} {
		InWorld(t, func(w *World) {
			h := w.Serve("10.0.0.1", false, func(rw http.ResponseWriter, r *http.Request) {
				if r.TLS.DidResume {
					panic(http.ErrAbortHandler)
				}
			})
			w.postOnNewConn()
			if err := w.Try(method, SecureURL, time.Minute); (err == nil) != (method == http.MethodGet) {
				w.Errorf("%s: %v", method, err)
			}
			Within(w, method+": requests served", h.Requests.Load(), served, served)
			w.postOnNewConn()
		})
	}
}

func TestServerThatTurnsAgainstTicketsLosesNoGET(t *testing.T) {
	InWorld(t, func(w *World) {
		var turned atomic.Bool
		w.Serve("10.0.0.1", false, func(_ http.ResponseWriter, r *http.Request) {
			if r.TLS.DidResume && turned.Load() {
				panic(http.ErrAbortHandler)
			}
		})
		w.postOnNewConn()
		w.postOnNewConn()
		turned.Store(true)
		w.Get(SecureURL)
	})
}

func TestOneHangUpDoesNotEndResumptionThatWorks(t *testing.T) {
	InWorld(t, func(w *World) {
		var tickets atomic.Int64
		w.Serve("10.0.0.1", false, SayOK, perConn(func(config *tls.Config, c net.Conn) {
			ticketRefusals["hang-up"](config, c, func() bool { return tickets.Add(1) == 2 })
		}))
		for range 5 {
			w.postOnNewConn()
		}
		Within(w, "sessions resumed", w.Origin().ResumedHandshakes, 3, 3)
	})
}

// firstWrite records the size of a conn's first write.
type firstWrite struct {
	net.Conn
	size *atomic.Int64
}

func (c firstWrite) Write(p []byte) (int, error) {
	c.size.CompareAndSwap(0, int64(len(p)))
	return c.Conn.Write(p)
}

func TestTicketNeverSplitsAHelloThatWouldFitOnePacket(t *testing.T) {
	for _, c := range []struct {
		curves  []tls.CurveID
		padding int
		resumed uint64
	}{
		{[]tls.CurveID{tls.X25519}, 700, 1},
		{[]tls.CurveID{tls.X25519}, 1100, 0},
		{nil, 1100, 1}, // A post-quantum key takes two packets anyway.
	} {
		InWorld(t, func(w *World) {
			var hello atomic.Int64
			w.TLSClientConfig.CurvePreferences = c.curves
			w.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := w.Dial(ctx, network, addr)
				hello.Store(0)
				return firstWrite{conn, &hello}, err
			}
			w.Serve("10.0.0.1", false, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) },
				perConn(func(config *tls.Config, _ net.Conn) {
					config.WrapSession = func(state tls.ConnectionState, session *tls.SessionState) ([]byte, error) {
						session.Extra = [][]byte{[]byte(strings.Repeat("x", c.padding))}
						return config.EncryptTicket(state, session)
					}
				}))
			w.postOnNewConn()
			bare := hello.Load()
			w.postOnNewConn()
			if resumed := w.Origin().ResumedHandshakes; resumed != c.resumed || bare <= 1460 && hello.Load() > 1460 {
				w.Errorf("%+v: hellos of %d and %d bytes, %d resumed", c, bare, hello.Load(), resumed)
			}
		})
	}
}
