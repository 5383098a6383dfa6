package route

import (
	"slices"
	"strconv"
	"strings"

	"evenkeel.example/evenkeel/cmd/evenkeel/internal/proxy/config"
)

// after returns what follows the first segments of path.
func after(path string, segments int) string {
	for range segments {
		next := strings.IndexByte(path[1:], '/')
		if next < 0 {
			return ""
		}
		path = path[1+next:]
	}
	return path
}

// escapedSlash is what a regex sees of a %2F that has not been decoded: a
// character within a segment, which only a dot or a negated class matches.
const escapedSlash = 0xff

// decode returns a path as a regex sees it, with one byte for each escape.
func decode(path string) string {
	if strings.IndexByte(path, '%') < 0 {
		return path
	}
	out := make([]byte, 0, len(path))
	for len(path) > 0 {
		c, width := firstByte(path)
		if c == '/' && width > 1 {
			c = escapedSlash
		}
		out, path = append(out, c), path[width:]
	}
	return string(out)
}

// firstByte returns the byte that path begins with, plain or escaped, and its width there.
func firstByte(path string) (c byte, width int) {
	if path[0] == '%' && len(path) >= len("%00") {
		if n, err := strconv.ParseUint(path[1:3], 16, 8); err == nil {
			return byte(n), len("%00")
		}
	}
	return path[0], 1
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
	for len(path) > 0 {
		c, width := firstByte(path)
		escaped := width > 1
		path = path[width:]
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

// resolveDots follows RFC 3986, section 5.2.4, but leaves no slash in place of a
// final dot segment. A guarded route is matched with a final slash and without.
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
