// Package h2test is the server's end of an HTTP/2 connection, played frame by
// frame by a test. It does nothing unasked, so it can also break the protocol.
package h2test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A Peer may be read by one goroutine while another writes. Its own writing
// methods ignore errors: a script learns from Next that the client has gone.
type Peer struct {
	// Framer is for writing frames that Peer has no method for.
	*http2.Framer
	Conn net.Conn

	reader  *http2.Framer
	encoder *hpack.Encoder
	block   bytes.Buffer
}

// New reads the client's magic string from conn. Its SETTINGS are still to be read.
func New(conn net.Conn) (*Peer, error) {
	magic := make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(conn, magic); err != nil {
		return nil, err
	}
	if string(magic) != http2.ClientPreface {
		return nil, errors.New("h2test: the client does not speak HTTP/2")
	}
	p := &Peer{Framer: http2.NewFramer(conn, nil), Conn: conn, reader: http2.NewFramer(nil, conn)}
	p.AllowIllegalWrites = true
	p.reader.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	p.encoder = hpack.NewEncoder(&p.block)
	return p, nil
}

// A Frame is a copy of one that the client sent. HEADERS include their CONTINUATIONs.
type Frame struct {
	http2.FrameHeader
	End       bool // The frame has END_STREAM.
	Ack       bool
	Fields    []hpack.HeaderField
	Data      []byte // It is the payload of DATA, PING or GOAWAY.
	Code      http2.ErrCode
	Increment uint32
	Settings  map[http2.SettingID]uint32
}

// Values returns those of the fields with a name.
func (f Frame) Values(name string) (values []string) {
	for _, field := range f.Fields {
		if field.Name == name {
			values = append(values, field.Value)
		}
	}
	return values
}

// Next reads a frame.
func (p *Peer) Next() (Frame, error) {
	read, err := p.reader.ReadFrame()
	if err != nil {
		return Frame{}, err
	}
	f := Frame{FrameHeader: read.Header()}
	switch read := read.(type) {
	case *http2.MetaHeadersFrame:
		f.Fields, f.End = read.Fields, read.StreamEnded()
	case *http2.DataFrame:
		f.Data, f.End = slices.Clone(read.Data()), read.StreamEnded()
	case *http2.PingFrame:
		f.Data, f.Ack = read.Data[:], read.IsAck()
	case *http2.RSTStreamFrame:
		f.Code = read.ErrCode
	case *http2.GoAwayFrame:
		f.Code, f.Data = read.ErrCode, slices.Clone(read.DebugData())
	case *http2.WindowUpdateFrame:
		f.Increment = read.Increment
	case *http2.SettingsFrame:
		f.Ack, f.Settings = read.IsAck(), make(map[http2.SettingID]uint32)
		for i := range read.NumSettings() {
			f.Settings[read.Setting(i).ID] = read.Setting(i).Val
		}
	}
	return f, nil
}

// Acknowledge answers a frame if it is a PING or SETTINGS that asks for that.
func (p *Peer) Acknowledge(f Frame) {
	switch {
	case f.Ack:
	case f.Type == http2.FramePing:
		_ = p.WritePing(true, [8]byte(f.Data))
	case f.Type == http2.FrameSettings:
		_ = p.WriteSettingsAck()
	}
}

// Serve sends settings, then acknowledges each frame and gives it to handle,
// until that returns false or the client goes.
func (p *Peer) Serve(handle func(Frame) bool, settings ...http2.Setting) {
	_ = p.WriteSettings(settings...)
	for {
		f, err := p.Next()
		if err != nil {
			return
		}
		p.Acknowledge(f)
		if !handle(f) {
			return
		}
	}
}

// Encode returns the field block for names and values in turn.
func (p *Peer) Encode(pairs ...string) []byte {
	p.block.Reset()
	for pair := range slices.Chunk(pairs, 2) {
		_ = p.encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
	}
	return slices.Clone(p.block.Bytes())
}

const frameSize = 16 << 10

// Fields sends names and values, in turn, as HEADERS and any CONTINUATIONs.
func (p *Peer) Fields(id uint32, end bool, pairs ...string) {
	block := bytes.NewBuffer(p.Encode(pairs...))
	first := block.Next(frameSize)
	_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: first, EndStream: end, EndHeaders: block.Len() == 0})
	for block.Len() > 0 {
		next := block.Next(frameSize)
		_ = p.WriteContinuation(id, block.Len() == 0, next)
	}
}

// Head sends the head of a response.
func (p *Peer) Head(id uint32, end bool, status int, pairs ...string) {
	p.Fields(id, end, append([]string{":status", strconv.Itoa(status)}, pairs...)...)
}

// Data sends data in as many frames as it needs, whatever the client's windows.
func (p *Peer) Data(id uint32, end bool, data []byte) {
	for len(data) > frameSize {
		_ = p.WriteData(id, false, data[:frameSize])
		data = data[frameSize:]
	}
	_ = p.WriteData(id, end, data)
}

// Reply sends a whole response with status 200.
func (p *Peer) Reply(id uint32, body string) {
	p.Head(id, false, 200)
	p.Data(id, true, []byte(body))
}
