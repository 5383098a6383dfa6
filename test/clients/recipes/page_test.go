//go:build linux

package recipes

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestThePageHasTheRecipesThatAreRun(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	code := words(string(must(os.ReadFile("recipes_test.go"))))
	blocks := regexp.MustCompile("(?s)```go(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile("../../../docs/libraries.md"))), -1)
	for _, block := range blocks {
		if !strings.Contains(code, words(block[1])) {
			t.Errorf("no test runs this:%s", block[1])
		}
	}
	if recipes := strings.Count(code, "Recipe("); len(blocks) != recipes {
		t.Errorf("the page has %d recipes of %d", len(blocks), recipes)
	}
}
