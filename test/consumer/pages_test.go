// Package consumer meets the project as a new user does: through the examples
// in its manual, and as a module outside the checkout.
package consumer

import (
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/lab/scenario"
	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

const (
	modulePath = "evenkeel.example/evenkeel"
	checkout   = "../.."
)

// block is a fenced block of a page.
type block struct {
	page string
	line int // The block's text starts on this line.
	text string
}

func pages(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		files, _ := filepath.Glob(filepath.Join(checkout, pattern))
		for _, file := range files {
			text, err := os.ReadFile(file)
			check(t, err)
			all[file] = strings.ReplaceAll(string(text), "\r\n", "\n")
		}
	}
	return all
}

var fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

func blocks(t *testing.T, language string) (all []block) {
	t.Helper()
	for page, text := range pages(t) {
		for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
			if text[at[2]:at[3]] == language {
				all = append(all, block{page, 1 + strings.Count(text[:at[4]], "\n"), text[at[4]:at[5]]})
			}
		}
	}
	if len(all) == 0 {
		t.Fatalf("the manual has no %s", language)
	}
	return all
}

func TestYAMLExamplesAreValidConfig(t *testing.T) {
	for _, b := range blocks(t, "yaml") {
		if _, err := config.Parse(b.page, []byte(strings.Repeat("\n", b.line-1)+b.text)); err != nil {
			t.Error(err)
		}
	}
}

// A new release of Go may add a field, which From would then drop in silence.
func TestMigrationPageHasEveryFieldOfNetHTTP(t *testing.T) {
	_, table, _ := strings.Cut(pages(t)[filepath.Join(checkout, "docs", "migrating.md")], "## Fields")
	table, _, _ = strings.Cut(table, "\n## ")
	for field := range reflect.TypeFor[http.Transport]().Fields() {
		if field.IsExported() && !regexp.MustCompile(`(?m)^\|[^|]*\b`+field.Name+`\b`).MatchString(table) {
			t.Errorf("no row for %s", field.Name)
		}
	}
}

func TestLabPageHasEveryScenario(t *testing.T) {
	page := pages(t)[filepath.Join(checkout, "docs", "lab.md")]
	for _, s := range scenario.All() {
		if !strings.Contains(page, "`"+s.Name+"`") {
			t.Errorf("docs/lab.md lacks %s", s.Name)
		}
	}
}

var link = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)

func hasHeading(page, anchor string) bool {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for line := range strings.Lines(page) {
		title := strings.TrimSpace(punctuation.ReplaceAllString(strings.ToLower(line), ""))
		if line[0] == '#' && strings.ReplaceAll(title, " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestLinksBetweenPages(t *testing.T) {
	all := pages(t)
	for page, text := range all {
		for _, match := range link.FindAllStringSubmatch(fence.ReplaceAllString(text, ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !hasHeading(all[target], anchor) {
				t.Errorf("%s: [%s leads nowhere", page, match[0])
			}
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
