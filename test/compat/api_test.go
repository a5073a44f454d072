package compat

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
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
	typed := imports{}
	for _, p := range load(t, packages.NeedTypes, public...) {
		typed[p.PkgPath] = p.Types
	}
	const mpi = "client/collective/mpi"
	typed[module+mpi] = declaredIn(t, mpi, typed)
	for path, p := range typed {
		scope := p.Scope()
		for _, name := range scope.Names() {
			for _, line := range describe(scope.Lookup(name)) {
				lines = append(lines, strings.TrimPrefix(path, module)+": "+line)
			}
		}
	}
	wantListed(t, "testdata/api.txt", lines)
}

// imports has packages by their paths.
type imports map[string]*types.Package

func (i imports) Import(path string) (*types.Package, error) {
	if i[path] == nil {
		return nil, os.ErrNotExist
	}
	return i[path], nil
}

// declaredIn reads a package whatever its build tags say, and without the C library that it needs. It
// overlooks errors, since a type that it could not find is described as invalid, and so is not as listed.
func declaredIn(t *testing.T, dir string, known imports) *types.Package {
	names, err := filepath.Glob(filepath.Join(*from, dir, "*.go"))
	expect.NoError(t, err)
	var files []*ast.File
	positions := token.NewFileSet()
	for _, name := range names {
		if !strings.HasSuffix(name, "_test.go") {
			file, err := parser.ParseFile(positions, name, nil, 0)
			expect.NoError(t, err)
			files = append(files, file)
		}
	}
	config := types.Config{Importer: known, FakeImportC: true, IgnoreFuncBodies: true, Error: func(error) {}}
	p, _ := config.Check(module+dir, positions, files, nil)
	return p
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
