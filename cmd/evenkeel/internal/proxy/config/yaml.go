package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document returns the root of the one YAML document in data.
func document(file string, data []byte) (*yaml.Node, error) {
	// Windows tools save UTF-16, and UTF-8 with a byte-order mark.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, Place{file, 1}.errorf("%w; save the file as UTF-8", err)
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n")
	for i, line := range lines {
		if comment, _, ok := strings.Cut(line, "#"); ok && !utf8.ValidString(line) && utf8.ValidString(comment) && !strings.ContainsAny(comment, `"'`) {
			lines[i] = strings.ToValidUTF8(line, "?") // A comment in a legacy encoding does no harm.
		} else if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, Place{file, i + 1}.errorf("this line is not UTF-8 text; save the file as UTF-8")
		}
		text := strings.TrimLeft(line, " \t\u00a0")
		if indent := line[:len(line)-len(text)]; text == "" || text[0] == '#' {
			lines[i] = strings.TrimLeft(lines[i], " \t\u00a0")
		} else if strings.Trim(indent, " ") != "" {
			return nil, Place{file, i + 1}.errorf("this line is indented with a tab or a no-break space; use plain spaces")
		} else if code, _, _ := strings.Cut(line, "#"); strings.Contains(code, ":\u00a0") || strings.Contains(code, "-\u00a0") {
			return nil, Place{file, i + 1}.errorf("this line has a no-break space; use a plain one")
		}
	}

	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader([]byte(strings.Join(lines, "\n"))))
	for {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, Place{file, 1}.errorf("the file has no settings; it needs listeners and upstreams")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(file, lines, err)
		case len(doc.Content) == 0 || doc.Content[0].Tag == "!!null":
		case root != nil:
			return nil, Place{file, doc.Line}.errorf("a second YAML document begins here; remove the --- line")
		default:
			root = doc.Content[0]
		}
	}
}

var (
	syntaxLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	bareStar   = regexp.MustCompile(`^[^#"']*[\s\[,]\*\.`)
	bareBrace  = regexp.MustCompile(`^[^#]*(path\w*|rewrite|redirect|to): +[^\s"']+[{\[]`)
	bareDollar = regexp.MustCompile(`^[^#]*[\s\[,][^\s"']*\$\{`)
)

// syntaxError restates the parser's error with the line at fault. The parser
// often names the line where the enclosing block began, or none.
func syntaxError(file string, lines []string, err error) error {
	problem := func(err error) string { return syntaxLine.ReplaceAllString(err.Error(), "") }
	line := 1
	if m := syntaxLine.FindStringSubmatch(err.Error()); m != nil && m[1] != "" {
		line, _ = strconv.Atoi(m[1])
	}
	line = min(line, len(lines))
	// Find the shortest beginning of the file that has the same problem.
	for low, high := line, len(lines); low < high; line = low {
		mid := (low + high) / 2
		var doc yaml.Node
		if e := yaml.Unmarshal([]byte(strings.Join(lines[:mid], "\n")+"\n"), &doc); e != nil && problem(e) == problem(err) {
			high = mid
		} else {
			low = mid + 1
		}
	}
	fix := "check the indentation, quotes and brackets, and that a space follows each key's colon"
	switch text := lines[line-1]; {
	case bareStar.MatchString(text):
		fix = `put a wildcard in quotes, as in "*.example.com"`
	case strings.Contains(problem(err), "escape"):
		fix = `put a value with a backslash in single quotes, as in '^/v\d+/'`
	case bareDollar.MatchString(text):
		fix = `put a value with a variable in quotes, as in "${NAME}"`
	case bareBrace.MatchString(text):
		fix = `put a path with braces in quotes, as in "/users/{id}"`
	case strings.HasPrefix(text, "```"):
		fix = "remove this Markdown fence"
	}
	return Place{file, line}.errorf("%s; %s", problem(err), fix)
}

// maxNodes bounds the work that aliases can multiply.
const maxNodes = 1 << 20

// maxErrors is as many as anyone fixes in one go.
const maxErrors = 10

// decoder walks a document and collects what is wrong with it.
type decoder struct {
	file, dir string
	errs      []error
	visited   int
}

// node is a value and the key that it stands under.
type node struct {
	*yaml.Node
	d    *decoder
	key  string
	line int

	refused bool // Its fault has been reported, and others would only follow from that.
}

func (n node) child(key string, y *yaml.Node, line int) node {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	n.d.visited++
	if n.d.visited == maxNodes {
		n.failf("with its aliases expanded, the file has over %d values; use fewer", maxNodes)
	}
	if n.d.visited >= maxNodes {
		y = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	c := node{Node: y, d: n.d, key: key, line: line}
	if y.Kind == yaml.ScalarNode && strings.Contains(y.Value, "${") {
		expanded, err := expand(y.Value)
		if err != nil {
			c.failf("%w", err)
		}
		c.Node, c.refused = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: expanded}, err != nil
	}
	return c
}

func (n node) place() Place { return Place{n.d.file, n.line} }

func (n node) failf(format string, args ...any) {
	if n.refused || len(n.d.errs) >= maxErrors || n.d.visited > maxNodes {
		return
	}
	err := fmt.Errorf(format, args...)
	if n.key != "" {
		err = fmt.Errorf("%s: %w", n.key, err)
	}
	n.d.errs = append(n.d.errs, n.place().errorf("%w", err))
}

// entries calls each for the entries of a mapping, and reports whether it is one.
func (n node) entries(each func(key string, value node)) bool {
	if n.Kind != yaml.MappingNode {
		n.failf("expected keys here, each as `key: value` on an indented line")
		return false
	}
	seen := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		k := n.Content[i]
		value := n.child(strings.Trim(strconv.QuoteToGraphic(truncate(k.Value)), `"`), n.Content[i+1], k.Line)
		if first, ok := seen[k.Value]; ok {
			value.failf("already given on line %d; remove one", first)
			continue
		}
		seen[k.Value] = k.Line
		each(k.Value, value)
	}
	return true
}

// field is a key of a mapping, and what to do with its value.
type field struct {
	key      string
	decode   func(node)
	required bool
}

func optional(key string, decode func(node)) field { return field{key, decode, false} }
func required(key string, decode func(node)) field { return field{key, decode, true} }

func requiredIf(needed bool, key string, decode func(node)) field { return field{key, decode, needed} }

// fields decodes a mapping with fixed keys, in the order of the arguments, so
// that one field may depend on those before it.
func (n node) fields(fields ...field) {
	given, misspelt := map[string]node{}, false
	keys := make([]string, len(fields))
	known := map[string]bool{}
	for i, f := range fields {
		keys[i], known[f.key] = f.key, true
	}
	isMapping := n.entries(func(key string, value node) {
		given[key] = value
		if !known[key] {
			value.key, misspelt = "", true
			value.failf("unknown key %q; %s", truncate(key), suggest(key, keys))
		}
	})
	for _, f := range fields {
		if value, ok := given[f.key]; ok {
			f.decode(value)
		} else if f.required && isMapping && !misspelt {
			n.failf("%q is missing; add it", f.key)
		}
	}
}

// items calls each for the items of a list. A lone value is a list of one. An
// empty list is refused, since it could mean none as well as all.
func (n node) items(each func(node)) {
	if n.Kind != yaml.SequenceNode {
		each(n)
		return
	}
	if len(n.Content) == 0 {
		n.failf("the list is empty; add an item or remove the key")
	}
	for _, item := range n.Content {
		each(n.child(n.key, item, item.Line))
	}
}

// value returns a decoder of one scalar into target.
func value[T any](target *T, parse func(string) (T, error)) func(node) {
	return func(n node) {
		text := strings.TrimSpace(n.Value)
		switch {
		case n.Kind != yaml.ScalarNode:
			n.failf("expected a single value here, not a list or keys")
		case n.Tag == "!!null" || text == "":
			n.failf("there is no value; add one or remove the key")
		case strings.ContainsAny(text, "“”‘’"):
			n.failf(`%q has curly quotes; use straight ones (") or none`, truncate(text))
		default:
			v, err := parse(text)
			if err != nil {
				n.failf("%w", err)
				return
			}
			*target = v
		}
	}
}

// text is value for a scalar that is taken as it stands, even if it is empty.
func text[T any](target *T, parse func(string) (T, error)) func(node) {
	return func(n node) {
		if n.Kind != yaml.ScalarNode {
			n.failf(`expected text here; put it in quotes if it has braces or brackets, as in "{host}"`)
			return
		}
		if n.Tag == "!!null" {
			n.failf("there is no value; add one, in quotes if it is null or ~, or remove the key")
			return
		}
		v, err := parse(n.Value)
		if err != nil {
			n.failf("%w", err)
			return
		}
		*target = v
	}
}

// list returns a decoder of a list of scalars into target.
func list[T any](target *[]T, parse func(string) (T, error)) func(node) {
	return func(n node) {
		n.items(func(item node) {
			var v T
			value(&v, parse)(item)
			*target = append(*target, v)
		})
	}
}

// pointer adapts a parser to a key whose absence differs from its zero value.
func pointer[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(s string) (*T, error) {
		v, err := parse(s)
		return &v, err
	}
}
