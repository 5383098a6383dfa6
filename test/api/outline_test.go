package api

import (
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// outliner writes a package's API as Go declarations. Unlike the compiler's
// export data, they can be reviewed, and are the same on every machine.
type outliner struct {
	strings.Builder
	pkg     *types.Package
	imports map[string]bool
}

func outline(t *testing.T, p *types.Package) []byte {
	t.Helper()
	o := &outliner{pkg: p, imports: map[string]bool{}}
	var hidden []string
	for _, name := range p.Scope().Names() {
		object := p.Scope().Lookup(name)
		if object.Exported() {
			o.declare(object)
		} else if _, isType := object.(*types.TypeName); isType {
			hidden = append(hidden, name)
		}
	}
	for _, name := range hidden {
		if regexp.MustCompile(`[^\w."]` + name + `[,)\n]`).MatchString(o.String()) {
			o.declare(p.Scope().Lookup(name))
		}
	}
	head := "package " + p.Name() + "\n\n"
	for _, path := range slices.Sorted(maps.Keys(o.imports)) {
		head += fmt.Sprintf("import %q\n", path)
	}
	source, err := format.Source([]byte(head + o.String()))
	check(t, err)
	return source
}

func (o *outliner) qualify(p *types.Package) string {
	if p == o.pkg {
		return ""
	}
	o.imports[p.Path()] = true
	return p.Name()
}

func (o *outliner) typ(t types.Type) string { return types.TypeString(t, o.qualify) }

func (o *outliner) signature(f *types.Func) string {
	return f.Name() + strings.TrimPrefix(o.typ(f.Type()), "func")
}

func (o *outliner) declare(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		kind := o.typ(object.Type())
		if strings.HasPrefix(kind, "untyped") {
			kind = ""
		}
		fmt.Fprintf(o, "const %s %s = %s\n", object.Name(), kind, object.Val().ExactString())
	case *types.Var:
		fmt.Fprintf(o, "var %s %s\n", object.Name(), o.typ(object.Type()))
	case *types.Func:
		fmt.Fprintf(o, "func %s\n", o.signature(object))
	case *types.TypeName:
		named, ok := object.Type().(*types.Named)
		if !ok || object.IsAlias() {
			fmt.Fprintf(o, "type %s = %s\n", object.Name(), o.typ(types.Unalias(object.Type())))
			return
		}
		fmt.Fprintf(o, "type %s %s\n", object.Name(), o.definition(named.Underlying()))
		for _, method := range slices.SortedFunc(named.Methods(), func(a, b *types.Func) int { return strings.Compare(a.Name(), b.Name()) }) {
			if method.Exported() {
				fmt.Fprintf(o, "func (%s) %s\n", o.typ(method.Signature().Recv().Type()), o.signature(method))
			}
		}
	}
}

// definition keeps of a struct's unexported fields only what they do to ==.
func (o *outliner) definition(t types.Type) string {
	s, ok := t.(*types.Struct)
	if !ok {
		return o.typ(t)
	}
	var fields, rest string
	for field := range s.Fields() {
		switch {
		case field.Exported() && field.Embedded():
			fields += o.typ(field.Type()) + "\n"
		case field.Exported():
			fields += field.Name() + " " + o.typ(field.Type()) + "\n"
		case !types.Comparable(field.Type()):
			rest = "_ func() // not comparable\n"
		}
	}
	return "struct {\n" + fields + rest + "}"
}
