package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// AnySegment stands for each {name} in the result of Shape.
const AnySegment = "{}"

var placeholder = regexp.MustCompile(`^\{[\pL_][\pL\pN_-]*\}$`)

// Shape is a route's Path without the names of its placeholders. Paths of one
// shape match the same requests. A literal brace is always escaped in a Path.
func Shape(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if strings.HasPrefix(segment, "{") {
			segments[i] = AnySegment
		}
	}
	return strings.Join(segments, "/")
}

// parseRoutePath reads a prefix in which any whole segment may be a {name}.
func parseRoutePath(s string) (string, error) {
	written := strings.Split(s, "/")
	literal := slices.Clone(written)
	for i, segment := range written {
		if i == 0 || !placeholder.MatchString(segment) {
			continue
		}
		if slices.Contains(written[:i], segment) {
			return "", fmt.Errorf("%q has %s twice; give each its own name", truncate(s), truncate(segment))
		}
		literal[i] = "x"
	}
	if fault := foreignSyntax(strings.Join(literal, "/")); fault != "" {
		return "", fmt.Errorf("%q %s", truncate(s), fault)
	}
	path, err := parsePrefix(s)
	if err != nil {
		return "", err
	}
	segments := strings.Split(path, "/")
	for i := range segments {
		if literal[i] != written[i] {
			segments[i] = written[i]
		}
	}
	return strings.Join(segments, "/"), nil
}

var (
	variable       = regexp.MustCompile(`\$[{(]|\$(\w+)|\{\{|\{\$\w|\{env\.|%[A-Z_]{3,}%`)
	nginxModifier  = regexp.MustCompile(`^(=|\^~)\s*/`)
	restOfPath     = regexp.MustCompile(`\{\w*\.\.\.\}|\{\*+\w*\}|/\.\.\./?$|/(\*+\w*|\.[*+]|\(\.[*+]\))\$?$`)
	otherParameter = regexp.MustCompile(`(?:/|\(\.?):([A-Za-z_]\w*)|/<(?:\w+:)?(\w+)>|/\[([A-Za-z_]\w*)\](?:/|$)|/\{(\w+)[:=?]`)
	regularSyntax  = regexp.MustCompile(`^~|[\^|\[\]]|[.)][*+]|\(\?|\\[dwsDWS.]|\$/?$|\{\d+,?\d*\}`)
	severalPaths   = regexp.MustCompile(`[\s,]/`)
)

// dollarWords follow a $ in the paths of OData, FHIR, Azure's storage and
// Google's APIs. Any other word there is taken for a variable.
var dollarWords = strings.Fields(`all apply batch count crossjoin each entity filter links metadata query ref root search value
	closure convert document everything expand export graphql import lastn lookup match meta process stats submit subsumes summary translate validate
	blobchangefeed logs web discovery rpc`)

// foreignSyntax says what in a path is a pattern or a variable of some other
// program, and how to write it here. As plain text such a path would never
// match, and its requests would take another route, without this one's auth.
// The result is empty for an ordinary path.
func foreignSyntax(path string) string {
	for _, m := range variable.FindAllStringSubmatch(path, -1) {
		if !slices.Contains(dollarWords, m[1]) {
			return "has a variable in another syntax; write its value, or ${NAME} for one from the environment, or {name} to match any one segment, or %24 for a plain $"
		}
	}
	parameter := otherParameter.FindStringSubmatch(path)
	switch {
	case nginxModifier.MatchString(path):
		return "begins with a modifier; write the path alone, which matches all that is below it too, or use path_exact"
	case restOfPath.MatchString(path):
		return "ends in a wildcard; remove it, as a path already matches all that is below it"
	case parameter != nil:
		return fmt.Sprintf("has a parameter in another syntax; write {%s}, which matches any one segment, or escape a character that is meant as it stands, as in %%3A for :",
			truncate(strings.Join(parameter[1:], "")))
	case regularSyntax.MatchString(path):
		return "is a regular expression; use path_regex, or write a plain prefix with {name} for any one segment, or escape a character that is meant as it stands, as in %5B for ["
	case strings.ContainsAny(path, "*{}<>"):
		return "has a pattern that cannot be matched; write {name} as a whole segment, as in /users/{id}/orders, or escape a character that is meant as it stands, as in %7B for {"
	case severalPaths.MatchString(path):
		return "looks like several paths; give each a route of its own"
	}
	return ""
}
