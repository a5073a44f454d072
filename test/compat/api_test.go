package compat

import (
	"fmt"
	"go/types"
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/pfs/pfs/internal/testenv/expect"
)

const module = "github.com/pfs/pfs/"

func load(t *testing.T, mode packages.LoadMode, patterns ...string) []*packages.Package {
	loaded, err := packages.Load(&packages.Config{Dir: *from, Mode: mode | packages.NeedName | packages.NeedFiles}, patterns...)
	expect.NoError(t, err)
	expect.Equal(t, "errors in the packages", packages.PrintErrors(loaded), 0)
	for _, p := range loaded {
		_, err := os.ReadDir(p.Dir) // so that a change there is not answered from the test cache
		expect.NoError(t, err)
	}
	return loaded
}

func TestExportedNamesStay(t *testing.T) {
	var public, lines []string
	for _, p := range load(t, 0, module+"...") {
		if p.Name != "main" && !strings.Contains(p.PkgPath+"/", "/internal/") && len(p.GoFiles) > 0 {
			public = append(public, p.PkgPath)
		}
	}
	for _, p := range load(t, packages.NeedTypes, public...) {
		scope := p.Types.Scope()
		for _, name := range scope.Names() {
			for _, line := range describe(scope.Lookup(name)) {
				lines = append(lines, strings.TrimPrefix(p.PkgPath, module)+": "+line)
			}
		}
	}
	wantListed(t, "testdata/api.txt", lines)
}

// describe has a line for each thing that a program can rely on, so that a new
// field or method changes none. An interface is one line, since it can't grow.
func describe(o types.Object) (lines []string) {
	if !o.Exported() {
		return nil
	}
	short := func(p *types.Package) string {
		if p == o.Pkg() {
			return ""
		}
		return p.Name()
	}
	line := types.ObjectString(o, short)
	switch o := o.(type) {
	case *types.Const:
		line += " = " + o.Val().String()
	case *types.TypeName:
		if s, ok := o.Type().Underlying().(*types.Struct); ok {
			line = "type " + o.Name() + " struct"
			for i := range s.NumFields() {
				if f := s.Field(i); f.Exported() {
					lines = append(lines, strings.TrimSpace(fmt.Sprintln(line, types.ObjectString(f, short), s.Tag(i))))
				}
			}
		} else if strings.Contains(line, "func(*") {
			line = "type " + o.Name() + " func" // an option, whose parameter is private
		}
		for m := range o.Type().(*types.Named).Methods() {
			lines = append(lines, describe(m)...)
		}
	}
	return append(lines, line)
}
