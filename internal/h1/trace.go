package h1

import (
	"strings"

	"evenkeel.example/evenkeel/internal/h1wire"
	"evenkeel.example/evenkeel/internal/message"
)

// traceHead reports the fields of a head that appendHead wrote.
func traceHead(t message.Tracer, head []byte) {
	if t.WantsFields() {
		_, fields := h1wire.CutLine(string(head))
		traceFields(t, fields)
	}
	t.WroteHeaders()
}

func traceFields(t message.Tracer, text string) {
	var values []string
	for line, text := h1wire.CutLine(text); line != ""; line, text = h1wire.CutLine(text) {
		key, value, _ := strings.Cut(line, ": ")
		values = append(values, value)
		if key == "Trailer" {
			values = strings.Split(value, ",")
		}
		if !strings.HasPrefix(text, line[:len(key)+1]) {
			t.Hooks.WroteHeaderField(key, values)
			values = nil
		}
	}
}
