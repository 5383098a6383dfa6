package diagnose

import (
	"regexp"
	"strconv"
	"strings"
)

// credentials matches the two parts of a URL that may hold one, with or without
// a scheme: a user and password, and a query.
var credentials = regexp.MustCompile(`^(?:.*?://([^/?#]+)@|([^/?#@]*:[^/?#]*)@)?[^?]*(?:\?(.+))?`)

// Redact masks in message the credentials of any URL among a command's args. An
// error about a misplaced argument quotes it, and may end up in a log.
func Redact(message string, args []string) string {
	for _, arg := range args {
		arg = strings.TrimSpace(arg)
		if flag, value, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(flag, "-") {
			arg = value
		}
		match := credentials.FindStringSubmatch(arg)
		if query := match[3]; query != "" {
			message = mask(message, "?"+query, "?...")
		}
		if user := match[1] + match[2]; user != "" {
			message = mask(message, user+"@", "***@")
		}
	}
	return message
}

// mask replaces secret as it is, and as %q writes it.
func mask(message, secret, with string) string {
	quoted := strconv.Quote(secret)
	return strings.NewReplacer(secret, with, quoted[1:len(quoted)-1], with).Replace(message)
}
