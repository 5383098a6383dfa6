package evenkeel

import "reflect"

// Clone returns a Transport with the settings of t and a pool of its own, whose
// fields may be changed before its first use. It has the certificate and the
// roots that were last set on t. It is open, even if t is closed.
func (t *Transport) Clone() *Transport {
	c := t.fields()
	c.ProxyConnectHeader = t.ProxyConnectHeader.Clone()
	c.Dialer, c.Protocols, c.HTTP2 = copyOf(t.Dialer), copyOf(t.Protocols), copyOf(t.HTTP2)
	t.mu.Lock()
	defer t.mu.Unlock()
	c.TLSClientConfig, c.rotation.happened = t.rotation.applyTo(t.TLSClientConfig.Clone()), t.rotation.happened
	return c
}

// fields returns a shallow copy of the settings.
func (t *Transport) fields() *Transport {
	c := &Transport{unusable: t.unusable}
	from := reflect.ValueOf(t).Elem()
	for field, to := range reflect.ValueOf(c).Elem().Fields() {
		if field.IsExported() {
			to.Set(from.FieldByIndex(field.Index))
		}
	}
	return c
}

func copyOf[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
