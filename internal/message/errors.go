// Package message holds the rules that are the same in every version of HTTP:
// what makes a request valid or replayable, how its body is held to its length
// and read again, gzip, trailers, trace hooks, and the errors that callers expect.
package message

import (
	"context"
	"errors"
	"fmt"
)

// Timeout is an error that reports itself as a timeout, which url.Error only
// asks the outermost error about. It also matches context.DeadlineExceeded.
type Timeout string

func (e Timeout) Error() string { return string(e) }

// Timeout is always true.
func (Timeout) Timeout() bool { return true }

// Temporary is always true.
func (Timeout) Temporary() bool { return true }

// Is matches context.DeadlineExceeded.
func (Timeout) Is(target error) bool { return target == context.DeadlineExceeded }

// IsTimeout reports whether err, or an error that it wraps, calls itself a timeout.
func IsTimeout(err error) bool {
	timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return ok && timeout.Timeout()
}

// Invalid is an error for a request that cannot be sent as it is.
type Invalid string

func (e Invalid) Error() string { return string(e) }

// Invalidf formats an Invalid.
func Invalidf(format string, args ...any) error { return Invalid(fmt.Sprintf(format, args...)) }

// HookError carries an error from one of the caller's trace hooks through an
// engine. The caller sees Err alone.
type HookError struct{ Err error }

func (e HookError) Error() string { return e.Err.Error() }
func (e HookError) Unwrap() error { return e.Err }

// IsCallerError reports whether err is or wraps an Invalid or a HookError.
func IsCallerError(err error) bool {
	_, invalid := errors.AsType[Invalid](err)
	_, hook := errors.AsType[HookError](err)
	return invalid || hook
}

// Abort is the cause of a context that the transport itself cancelled. The
// caller sees Err alone.
type Abort struct{ Err error }

func (a Abort) Error() string { return a.Err.Error() }

// ContextError is the error for a request whose context has ended. It is the
// bare context error, unless a cause was given: then it matches both.
func ContextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if abort, ok := cause.(Abort); ok {
		return abort.Err
	}
	if errors.Is(cause, err) {
		return cause
	}
	return &causedError{cause: cause, err: err}
}

type causedError struct{ cause, err error }

func (e *causedError) Error() string   { return e.cause.Error() }
func (e *causedError) Unwrap() []error { return []error{e.cause, e.err} }

func (e *causedError) Timeout() bool {
	timeout, ok := e.cause.(interface{ Timeout() bool })
	return e.err == context.DeadlineExceeded || ok && timeout.Timeout()
}
