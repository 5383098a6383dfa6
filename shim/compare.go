package shim

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"reflect"
)

// differences names the exported fields in which a and b differ. Nil stands for
// the zero value.
func differences[T any](a, b *T) map[string]bool {
	return differingFields(reflect.ValueOf(a), reflect.ValueOf(b))
}

func differingFields(a, b reflect.Value) map[string]bool {
	a, b = target(a), target(b)
	names := map[string]bool{}
	for field, value := range a.Fields() {
		if field.IsExported() && !same(value, b.FieldByIndex(field.Index)) {
			names[field.Name] = true
		}
	}
	return names
}

// target is a struct itself, or the one that a pointer stands for.
func target(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return reflect.Zero(v.Type().Elem())
	}
	return reflect.Indirect(v)
}

// same compares two settings of one type. It follows only the pointers whose
// targets a reading copies: any other may lead to state that is in use.
func same(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Func:
		return sameFunc(a.Interface(), b.Interface())
	case reflect.Interface:
		if a.IsNil() || b.IsNil() {
			return a.IsNil() == b.IsNil()
		}
		return a.Elem().Type() == b.Elem().Type() && same(a.Elem(), b.Elem())
	case reflect.Pointer:
		return samePointer(a, b)
	case reflect.Slice:
		if a.Len() != b.Len() {
			return false
		}
		if a.Pointer() == b.Pointer() {
			return true
		}
		for i := range a.Len() {
			if !same(a.Index(i), b.Index(i)) {
				return false
			}
		}
		return true
	case reflect.Map:
		return sameMap(a, b)
	}
	if a.Comparable() && b.Comparable() {
		return a.Equal(b)
	}
	return a.Kind() == reflect.Struct && len(differingFields(a, b)) == 0
}

func samePointer(a, b reflect.Value) bool {
	switch p := a.Interface().(type) {
	case *x509.CertPool:
		return p.Equal(b.Interface().(*x509.CertPool))
	case *http.Protocols:
		return a.IsNil() == b.IsNil() && target(a).Equal(target(b))
	case *tls.Config, *http.HTTP2Config:
		return len(differingFields(a, b)) == 0
	}
	return a.Equal(b)
}

// sameMap tells nil from empty, as the meaning of TLSNextProto does.
func sameMap(a, b reflect.Value) bool {
	if a.Pointer() == b.Pointer() {
		return true
	}
	if a.IsNil() || b.IsNil() || a.Len() != b.Len() {
		return false
	}
	for key, value := range a.Seq2() {
		if other := b.MapIndex(key); !other.IsValid() || !same(value, other) {
			return false
		}
	}
	return true
}

// sameFunc reports whether two functions are one closure. Value.Pointer would
// give only their code, which all the results of http.ProxyURL share.
func sameFunc[F any](a, b F) bool { return reflect.ValueOf(a) == reflect.ValueOf(b) }
