package clients

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const s3Attempts = 3

// newS3 takes nothing from the environment, so it can reach only the endpoint.
func newS3(client *http.Client, endpoint string) *s3.Client {
	return s3.New(s3.Options{
		HTTPClient: client, BaseEndpoint: &endpoint, UsePathStyle: true, Region: "test",
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
		}),
		Retryer: retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts, o.Backoff = s3Attempts, retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
		}),
	})
}

// bucket stores objects, as far as these tests need.
func bucket() http.HandlerFunc {
	var mu sync.Mutex // It guards objects.
	objects := map[string][]byte{}
	return func(rw http.ResponseWriter, r *http.Request) {
		sent, err := io.ReadAll(r.Body)
		mu.Lock()
		if r.Method == http.MethodPut && err == nil {
			objects[r.URL.EscapedPath()] = sent
		}
		object, found := objects[r.URL.EscapedPath()]
		mu.Unlock()
		if !found {
			refuseS3(rw, http.StatusNotFound, "NoSuchKey")
		} else if r.Method != http.MethodPut {
			http.ServeContent(rw, r, "", time.Time{}, bytes.NewReader(object))
		}
	}
}

func refuseS3(rw http.ResponseWriter, status int, code string) {
	rw.WriteHeader(status)
	fmt.Fprintf(rw, "<Error><Code>%s</Code></Error>", code)
}

func put(t *testing.T, client *s3.Client, key, content string) error {
	_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new("bucket"), Key: &key, Body: strings.NewReader(content)})
	return err
}

// largeObject is over the size from which the SDK sends Expect: 100-continue.
var largeObject = strings.Repeat("0123456789", 220_000)

func waitForContinue(std *http.Transport) { std.ExpectContinueTimeout = time.Minute }

func TestS3PutAndGet(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		client := newS3(w.client(t, waitForContinue), w.serve(t, bucket()).URL)
		for key, content := range map[string]string{"empty": "", "a b/../ü+%": "small", "large": largeObject} {
			check(t, put(t, client, key, content))
			got, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("bucket"), Key: &key})
			check(t, err)
			if read(t, got.Body) != content {
				t.Errorf("%q came back changed", key)
			}
			head, err := client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: new("bucket"), Key: &key})
			check(t, err)
			if *head.ContentLength != int64(len(content)) {
				t.Errorf("%q has a length of %d", key, *head.ContentLength)
			}
		}
		part, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("bucket"), Key: new("large"), Range: new("bytes=12-14")})
		check(t, err)
		if read(t, part.Body) != "234" {
			t.Error("the wrong range came back")
		}
		_, err = client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("bucket"), Key: new("missing")})
		if _, ok := errors.AsType[*types.NoSuchKey](err); !ok {
			t.Errorf("a missing object gave %v", err)
		}
	})
}

// The SDK rewinds its one reader for the next attempt, so the transport must
// have let go of it.
func TestS3RetriesAnUpload(t *testing.T) {
	faults := map[string]http.HandlerFunc{
		"refused early": func(rw http.ResponseWriter, _ *http.Request) { refuseS3(rw, http.StatusServiceUnavailable, "SlowDown") },
		"cut in the middle": func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.CopyN(io.Discard, r.Body, 100_000)
			hangUp(r)
		},
	}
	inEach(t, func(t *testing.T, w world) {
		for name, fault := range faults {
			var requests atomic.Int64
			store := bucket()
			client := newS3(w.client(t, waitForContinue), w.serve(t, func(rw http.ResponseWriter, r *http.Request) {
				if requests.Add(1) == 1 {
					fault(rw, r)
				} else {
					store(rw, r)
				}
			}).URL)
			if err := put(t, client, "key", largeObject); err != nil || requests.Load() != 2 {
				t.Fatalf("%s: %v after %d requests", name, err, requests.Load())
			}
			got, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("bucket"), Key: new("key")})
			check(t, err)
			if read(t, got.Body) != largeObject {
				t.Errorf("%s: the object came back changed", name)
			}
		}
	})
}

func TestS3ClassifiesFailures(t *testing.T) {
	inEach(t, func(t *testing.T, w world) {
		retried := func(err error) bool {
			gaveUp, ok := errors.AsType[*retry.MaxAttemptsError](err)
			return ok && gaveUp.Attempt == s3Attempts
		}
		timedOut := func(err error) bool { return retry.TimeouterError{}.IsErrorTimeout(err) == aws.TrueTernary }

		err := put(t, newS3(w.client(t), "https://"+refusing(t)), "key", "small")
		if op, ok := errors.AsType[*net.OpError](err); !ok || op.Op != "dial" || !retried(err) {
			t.Errorf("a closed port gave %v", err)
		}

		impatient := w.client(t, func(std *http.Transport) { std.TLSHandshakeTimeout = 10 * time.Millisecond })
		err = put(t, newS3(impatient, "https://"+mute(t)), "key", "small")
		if !retried(err) || !timedOut(err) || !strings.Contains(err.Error(), "TLS handshake timeout") {
			t.Errorf("an unanswered handshake gave %v", err)
		}

		hung := w.serve(t, func(_ http.ResponseWriter, r *http.Request) { <-t.Context().Done() })
		impatient = w.client(t, func(std *http.Transport) { std.ResponseHeaderTimeout = 10 * time.Millisecond })
		err = put(t, newS3(impatient, hung.URL), "key", "small")
		if !retried(err) || !timedOut(err) {
			t.Errorf("an unanswered request gave %v", err)
		}
	}, 1, 2)
}
