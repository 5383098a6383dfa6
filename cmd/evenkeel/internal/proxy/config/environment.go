package config

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	reference      = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	validReference = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)(:-[^{}]*)?\}$`)
)

// expand replaces each ${NAME} and ${NAME:-default} in a value that has been
// parsed already, so that nothing in the environment can be read as YAML. What
// it puts in is not expanded again. $${ stands for a plain ${.
func expand(s string) (expanded string, err error) {
	size := 0
	expanded = reference.ReplaceAllStringFunc(s, func(written string) string {
		if err != nil || written == "$${" {
			return "${"
		}
		m := validReference.FindStringSubmatch(written)
		if m == nil {
			err = fmt.Errorf("%q is not a variable; write ${NAME} or ${NAME:-default}, or $${ for a plain ${", truncate(written))
			return ""
		}
		value, set := os.LookupEnv(m[1])
		size += len(value)
		switch {
		case value == "" && m[2] != "":
			return strings.TrimPrefix(m[2], ":-")
		case !set:
			err = fmt.Errorf("%[1]s is not set in the environment; set it, or write ${%[1]s:-default}", truncate(m[1]))
		case value == "":
			// As part of a path or a key, nothing would quietly mean something else.
			err = fmt.Errorf("%[1]s is empty in the environment; give it a value, or write ${%[1]s:-} if it may be empty", truncate(m[1]))
		case size > maxFile:
			err = fmt.Errorf("with its variables, the value is over %d MiB; use a shorter one", maxFile>>20)
		}
		return value
	})
	return expanded, err
}
