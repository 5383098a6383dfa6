package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Template is text with placeholders. Its items are by turns plain text and a
// placeholder's name, and the first and the last are text.
type Template []string

// These placeholders tell of a request.
const (
	ClientIP  = "client_ip"
	Host      = "host"
	URI       = "uri"
	Scheme    = "scheme"
	RequestID = "request_id"
	Caller    = "caller"
)

var requestNames = []string{ClientIP, Host, URI, Scheme, RequestID, Caller}

// braced leaves other braces alone, such as those of JSON. It takes in the
// names of other programs' placeholders, so that they are refused.
var braced = regexp.MustCompile(`\{[\pL\pN_][\pL\pN_.-]*\}`)

// NewTemplate finds the placeholders in s.
func NewTemplate(s string) Template {
	var t Template
	end := 0
	for _, at := range braced.FindAllStringIndex(s, -1) {
		t = append(t, s[end:at[0]], s[at[0]+1:at[1]-1])
		end = at[1]
	}
	return append(t, s[end:])
}

// Names are those of the placeholders, in order.
func (t Template) Names() []string {
	var names []string
	for i := 1; i < len(t); i += 2 {
		names = append(names, t[i])
	}
	return names
}

// Fill puts a value in place of each placeholder. Values are not read again.
func (t Template) Fill(value func(name string) string) string {
	if len(t) == 1 {
		return t[0]
	}
	var out strings.Builder
	for i, item := range t {
		if i%2 == 1 {
			item = value(item)
		}
		out.WriteString(item)
	}
	return out.String()
}

func (t Template) String() string {
	return t.Fill(func(name string) string { return "{" + name + "}" })
}

// check refuses a placeholder that is not among the known ones.
func (t Template) check(known []string) error {
	for _, name := range t.Names() {
		if len(known) == 0 {
			return fmt.Errorf("the route's path has no {%[1]s}; add it there, or a group (?P<%[1]s>...) to path_regex", truncate(name))
		}
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no placeholder {%s}; %s", truncate(name), suggest(name, known))
		}
	}
	return nil
}

var (
	numberedGroup = regexp.MustCompile(`[$\\]\d`)
	nginxVariable = regexp.MustCompile(`\$(remote_addr|http_\w+|host|server_name|request_uri|uri|args|scheme|request_id|proxy_add_x_forwarded_for|ssl_client_\w+)\b`)
	nginxNames    = map[string]string{
		"remote_addr": ClientIP, "host": Host, "http_host": Host, "server_name": Host, "request_uri": URI, "uri": URI,
		"scheme": Scheme, "request_id": RequestID, "ssl_client_s_dn": Caller,
	}
)

// refuseNginxVariable keeps one from being sent as plain text.
func refuseNginxVariable(s string) error {
	m := nginxVariable.FindStringSubmatch(s)
	if m == nil {
		return nil
	}
	if name, ok := nginxNames[m[1]]; ok {
		return fmt.Errorf("%s is a variable of nginx; write {%s}, with the value in quotes", m[0], name)
	}
	return fmt.Errorf("%s is a variable of nginx; remove it, as the query and the caller's headers are passed on, and X-Forwarded-For is set", truncate(m[0]))
}
