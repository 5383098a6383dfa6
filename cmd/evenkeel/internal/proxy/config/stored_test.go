package config

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
)

// The stored meaning is a Config in JSON. Fields that are added later may have
// any value, but none that it names may change.
func TestStoredConfigKeepsItsMeaning(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	now, err := json.Marshal(mustParse(t, string(text)))
	if err != nil {
		t.Fatal(err)
	}
	stored, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var got, want any
	for into, data := range map[*any][]byte{&got: now, &want: stored} {
		if err := json.Unmarshal(data, into); err != nil {
			t.Fatal(err)
		}
	}
	have := leaves(map[string]any{}, "", got)
	for path, value := range leaves(map[string]any{}, "", want) {
		if have[path] != value {
			t.Errorf("%s is %v, and was %v", path, have[path], value)
		}
	}
}

// leaves adds the scalars of decoded JSON, and the lengths of its lists, to all.
func leaves(all map[string]any, path string, v any) map[string]any {
	switch v := v.(type) {
	case map[string]any:
		all[path] = "present"
		for key, item := range v {
			leaves(all, path+"."+key, item)
		}
	case []any:
		all[path] = len(v)
		for i, item := range v {
			leaves(all, fmt.Sprintf("%s[%d]", path, i), item)
		}
	default:
		all[path] = v
	}
	return all
}
