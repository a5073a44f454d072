package compat

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
)

// A program that is linked already relies on the soname, and on each function's version and type.
// It also has the sizes of structures compiled in, so none can grow.
func TestLibpfsStays(t *testing.T) {
	if strconv.IntSize != 64 {
		t.Skip("the list has the sizes of a 64-bit machine")
	}
	testenv.Program(t, "cc")
	source, dir := filepath.Join(*from, "client/libpfs"), t.TempDir()
	_, err := os.ReadDir(source) // so that a change there is not answered from the test cache
	expect.NoError(t, err)
	if out, err := exec.Command(testenv.Program(t, "make"), "-C", source, "install", "PREFIX="+dir, "BUILD="+dir, "CFLAGS=-g").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	library, err := elf.Open(filepath.Join(dir, "lib/libpfs.so"))
	expect.NoError(t, err)
	defer library.Close()
	soname, err := library.DynString(elf.DT_SONAME)
	expect.NoError(t, err)
	lines := []string{"soname " + strings.Join(soname, " ")}
	symbols, err := library.DynamicSymbols()
	expect.NoError(t, err)
	data, err := library.DWARF()
	expect.NoError(t, err)
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Section != elf.SHN_UNDEF {
			lines = append(lines, describeC(t, data, s)...)
		}
	}
	wantListed(t, "testdata/libpfs.txt", lines)
}

// describeC has a line for a function, and lines for each structure that it takes.
func describeC(t *testing.T, data *dwarf.Data, function elf.Symbol) (lines []string) {
	entries := data.Reader()
	next := func() *dwarf.Entry {
		e, err := entries.Next()
		if err != nil || e == nil {
			t.Fatalf("%s has no debugging information: %v", function.Name, err)
		}
		return e
	}
	typeOf := func(e *dwarf.Entry) dwarf.Type {
		offset, _ := e.Val(dwarf.AttrType).(dwarf.Offset)
		found, err := data.Type(offset)
		expect.NoError(t, err)
		return found
	}
	e := next()
	for e.Val(dwarf.AttrName) != function.Name || e.Val(dwarf.AttrLowpc) == nil {
		e = next()
	}
	result := typeOf(e)
	var parameters []string
	for e = next(); e.Tag == dwarf.TagFormalParameter; e = next() {
		parameters = append(parameters, typeOf(e).String())
		lines = append(lines, describeStruct(typeOf(e))...)
	}
	return append(lines, fmt.Sprintf("%s@%s(%s) %s", function.Name, function.Version, strings.Join(parameters, ", "), result))
}

func describeStruct(of dwarf.Type) (lines []string) {
	switch of := of.(type) {
	case *dwarf.PtrType:
		return describeStruct(of.Type)
	case *dwarf.QualType:
		return describeStruct(of.Type)
	case *dwarf.StructType:
		lines = append(lines, fmt.Sprintf("%s has %d bytes", of, of.ByteSize))
		for _, f := range of.Field {
			lines = append(lines, fmt.Sprintf("%s has %s %s at %d", of, f.Name, f.Type, f.ByteOffset))
		}
	}
	return lines
}
