package config

import (
	"crypto/sha256"
	"time"
)

// WatchInterval is the time between calls of [File.Changed].
const WatchInterval = 500 * time.Millisecond

// A File is a config on disk. It is always opened by its name and compared by its
// content, so it follows a rename or a swap of symbolic links, as in a ConfigMap.
type File struct {
	Name string

	read, seen [sha256.Size]byte // These are the contents at the last Read and the last Changed.
}

// Read reads the config. It does not open the files that this names.
func (f *File) Read() (*Config, error) {
	data, err := readFile(f.Name)
	f.read = sha256.Sum256(data)
	if err != nil {
		return nil, err
	}
	return Parse(f.Name, data)
}

// Changed reports whether the file differs from what was last read, and is as it
// was at the last call. Half a file may be valid, and lack a route's auth.
func (f *File) Changed() bool {
	data, _ := readFile(f.Name) // If it stays unreadable, Read says why.
	before := f.seen
	f.seen = sha256.Sum256(data)
	return f.seen == before && f.seen != f.read
}
