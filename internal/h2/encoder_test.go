package h2

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"testing"

	"golang.org/x/net/http2/hpack"
)

func TestRememberedIndexesChangeNoByte(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var got encoder
	got.init(2 * initialTable)
	var want bytes.Buffer
	plain := hpack.NewEncoder(&want)
	plain.SetMaxDynamicTableSizeLimit(2 * initialTable)
	for block := range 5000 {
		if random.IntN(200) == 0 {
			size := []uint32{0, 100, initialTable, 2 * initialTable}[random.IntN(4)]
			got.resizeTable(size)
			plain.SetMaxDynamicTableSize(size)
		}
		for range 8 {
			f := hpack.HeaderField{Name: []string{":status", "a", "b"}[random.IntN(3)], Value: strconv.Itoa(200 + random.IntN(1<<random.IntN(7)))}
			got.write(f)
			_ = plain.WriteField(f)
		}
		if !bytes.Equal(got.block.Bytes(), want.Bytes()) {
			t.Fatalf("block %d is %x, want %x", block, got.block.Bytes(), want.Bytes())
		}
		got.block.Reset()
		want.Reset()
	}
}
