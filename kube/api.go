package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	// headTimeout bounds each request until its reply begins, and listTimeout is
	// the API server's own limit for a whole list.
	headTimeout, listTimeout = 15 * time.Second, time.Minute
	// A watch is renewed after one to two times watchLength. That presents a new
	// token, and moves clients onto API servers that have come back.
	watchLength = 5 * time.Minute
	// A watch may be quiet for minutes, so only a PING shows that its server has vanished.
	pingAfter, pingTimeout = 15 * time.Second, 10 * time.Second
	// mostErrorBytes holds any status that the API server sends.
	mostErrorBytes = 16 << 10
)

// api makes the two requests for one Service's slices.
type api struct {
	cluster Cluster
	server  *url.URL
	service Service
}

// list returns the slices by name, and the version to watch from. It asks for no
// version, since any other answer may be older than the last.
func (a *api) list(ctx context.Context) (_ map[string]*slice, version string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	body, err := a.get(ctx, url.Values{})
	if err != nil {
		return nil, "", err
	}
	defer body.Close()
	var list struct {
		Kind     string
		Metadata metadata
		Items    []slice
	}
	if err := json.NewDecoder(body).Decode(&list); err != nil {
		return nil, "", fmt.Errorf("reading the list of EndpointSlices: %w", err)
	}
	if list.Kind != "EndpointSliceList" {
		return nil, "", fmt.Errorf("%s did not answer with a list of EndpointSlices", a.server.Redacted())
	}
	all := make(map[string]*slice, len(list.Items))
	for _, s := range list.Items {
		all[s.Metadata.Name] = &s
	}
	return all, list.Metadata.ResourceVersion, nil
}

// An event is a change to a slice, or a bookmark, whose slice has only a version.
type event struct {
	kind  string
	slice *slice
}

// watch calls opened once the server has accepted the watch, and then take for
// each event after version. It returns nil if the server ends the watch in order.
func (a *api) watch(ctx context.Context, version string, opened func(), take func(event)) error {
	length := watchLength + rand.N(watchLength)
	ctx, cancel := context.WithTimeout(ctx, length+headTimeout)
	defer cancel()
	body, err := a.get(ctx, url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {version},
		"timeoutSeconds": {strconv.Itoa(int(length.Seconds()))},
	})
	if err != nil {
		return err
	}
	defer body.Close()
	opened()
	for events := json.NewDecoder(body); ; {
		e, err := readEvent(events)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return fmt.Errorf("the watch ended: %w", err)
		}
		take(e)
	}
}

func readEvent(events *json.Decoder) (event, error) {
	var raw struct {
		Type   string
		Object json.RawMessage
	}
	if err := events.Decode(&raw); err != nil {
		return event{}, err
	}
	switch raw.Type {
	case "ADDED", "MODIFIED", "DELETED", "BOOKMARK":
		e := event{raw.Type, new(slice)}
		return e, json.Unmarshal(raw.Object, e.slice)
	case "ERROR":
		failure := new(statusError)
		return event{}, cmp.Or(json.Unmarshal(raw.Object, failure), error(failure))
	}
	return event{}, fmt.Errorf("an event has the unknown type %q", raw.Type)
}

// get makes a request on a connection of its own, with the credentials of the
// moment. There is one every few minutes. It follows no redirect.
func (a *api) get(ctx context.Context, query url.Values) (io.ReadCloser, error) {
	token, config, err := a.cluster.credentials()
	if err != nil {
		return nil, err
	}
	u := a.server.JoinPath("apis/discovery.k8s.io/v1/namespaces", a.service.Namespace, "endpointslices")
	query.Set("labelSelector", "kubernetes.io/service-name="+a.service.Name)
	u.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"evenkeel"}}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	transport := &http.Transport{
		DialContext: a.cluster.dialer(), TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true,
		TLSHandshakeTimeout: headTimeout, ResponseHeaderTimeout: headTimeout,
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout},
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		transport.CloseIdleConnections() // A dial may still be under way.
		return nil, fmt.Errorf("reaching the API server: %w", err)
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, a.refusal(resp)
	}
	return resp.Body, nil
}

// refusal explains a reply other than 200.
func (a *api) refusal(resp *http.Response) error {
	failure := new(statusError)
	_ = json.NewDecoder(io.LimitReader(resp.Body, mostErrorBytes)).Decode(failure) // The code will do without a message.
	failure.Code = resp.StatusCode
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16); err == nil {
		failure.retryAfter = time.Duration(seconds) * time.Second
	}
	switch {
	case failure.Code == http.StatusForbidden:
		return fmt.Errorf("the service account needs a Role in namespace %s with the rule "+
			"{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}, and a RoleBinding to it: %w", a.service.Namespace, failure)
	case failure.Code == http.StatusUnauthorized && a.cluster.TokenFile != "":
		return fmt.Errorf("the token in %s is not accepted: %w", a.cluster.TokenFile, failure)
	}
	return failure
}

// statusError is a failure that the API server reports, as a reply or as an event.
type statusError struct {
	Code       int
	Message    string
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("the API server answered %d: %s", e.Code, cmp.Or(e.Message, http.StatusText(e.Code)))
}

// statusOf is the zero value unless the API server reported err.
func statusOf(err error) statusError {
	if status, ok := errors.AsType[*statusError](err); ok {
		return *status
	}
	return statusError{}
}
