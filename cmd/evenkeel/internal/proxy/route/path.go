package route

import (
	"slices"
	"strconv"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// Rewrite replaces the leading segments of path that matched the prefix from
// with to, and keeps the rest byte for byte. It fails if some normalised form
// of the result would climb out of to.
func Rewrite(path, from, to string) (string, bool) {
	for range strings.Count(from, "/") {
		if next := strings.IndexByte(path[1:], '/'); next >= 0 {
			path = path[1+next:]
		} else {
			path = ""
			break
		}
	}
	path = to + path
	if path == "" {
		return "/", true
	}
	if isNormal(path) {
		return path, true
	}
	escapes := func(form string) bool { return !under(form, to) }
	return path, !slices.ContainsFunc(normalForms(path), escapes)
}

// unusual marks the bytes that some step of normalising acts on.
var unusual = func() (table [256]bool) {
	for c := range table {
		table[c] = !config.PlainInPath(byte(c)) || c == ';'
	}
	return table
}()

// isNormal reports, cheaply, that no step would change path.
func isNormal(path string) bool {
	for i := range len(path) {
		if c := path[i]; unusual[c] || (c == '/' || c == '.') && i > 0 && path[i-1] == '/' {
			return false
		}
	}
	return true
}

// steps are what servers do to a path before they route it. Each server does
// only some of them, and which ones changes where ".." leads.
var steps = []func(string) string{
	dropParameters,
	func(p string) string { return unescape(p, func(c byte) bool { return c != '/' && c != '\\' }) },
	func(p string) string { return unescape(p, func(byte) bool { return true }) },
	func(p string) string { return strings.ReplaceAll(p, `\`, "/") },
	dropParameters,
	mergeSlashes,
	resolveDots,
}

// normalForms returns path, with its escapes spelt as a route's are, and then
// the results of every selection of steps.
func normalForms(path string) []string {
	forms := []string{unescape(path, func(byte) bool { return false })}
	for _, step := range steps {
		for _, form := range forms {
			if next := step(form); !slices.Contains(forms, next) {
				forms = append(forms, next)
			}
		}
	}
	return forms
}

// unescape decodes the escapes of those bytes that may stand plain and that
// wanted accepts. It writes all other escapes in upper case, and escapes the
// bytes that may not stand plain. A backslash may, for a later step to see.
func unescape(path string, wanted func(byte) bool) string {
	const hex = "0123456789ABCDEF"
	out := make([]byte, 0, len(path))
	for i := 0; i < len(path); i++ {
		c, escaped := path[i], false
		if c == '%' && i+2 < len(path) {
			if n, err := strconv.ParseUint(path[i+1:i+3], 16, 8); err == nil {
				c, escaped, i = byte(n), true, i+2
			}
		}
		if (!unusual[c] || c == ';' || c == '\\') && (!escaped || wanted(c)) {
			out = append(out, c)
		} else {
			out = append(out, '%', hex[c>>4], hex[c&15])
		}
	}
	return string(out)
}

// dropParameters makes "/a;x/..;y/b" into "/a/../b", as servlet containers do.
func dropParameters(path string) string {
	if !strings.Contains(path, ";") {
		return path
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return strings.Join(segments, "/")
}

func mergeSlashes(path string) string {
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	return path
}

// resolveDots follows RFC 3986, section 5.2.4, but for a final slash, which no
// route depends on.
func resolveDots(path string) string {
	if !strings.Contains(path, "/.") {
		return path
	}
	out := make([]byte, 0, len(path))
	for segment := range strings.SplitSeq(path[1:], "/") {
		switch segment {
		case ".":
		case "..":
			for len(out) > 0 && out[len(out)-1] != '/' {
				out = out[:len(out)-1]
			}
			out = out[:max(len(out)-1, 0)]
		default:
			out = append(append(out, '/'), segment...)
		}
	}
	if len(out) == 0 {
		return "/"
	}
	return string(out)
}
