package compat

import (
	"fmt"
	"go/types"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	_ "github.com/pfs/pfs/internal/ledger" // what a mount's daemon hands over
	"github.com/pfs/pfs/internal/testenv/expect"
	_ "github.com/pfs/pfs/server" // registers every message, the stored ones too
)

func TestMessagesStay(t *testing.T) {
	var lines []string
	ours := func(d protoreflect.Descriptor) bool { return strings.HasPrefix(string(d.FullName()), "pfs.") }
	for m := range protoregistry.GlobalTypes.RangeMessages {
		if d := m.Descriptor(); ours(d) {
			for i := range d.Fields().Len() {
				f := d.Fields().Get(i)
				lines = append(lines, fmt.Sprintf("%s = %d: %s", f.FullName(), f.Number(), typeOf(f)))
			}
		}
	}
	for e := range protoregistry.GlobalTypes.RangeEnums {
		if d := e.Descriptor(); ours(d) {
			for i := range d.Values().Len() {
				v := d.Values().Get(i)
				lines = append(lines, fmt.Sprintf("%s = %d", v.FullName(), v.Number()))
			}
		}
	}
	wantListed(t, "testdata/messages.txt", lines)
}

func typeOf(f protoreflect.FieldDescriptor) string {
	name := f.Kind().String()
	if f.Message() != nil {
		name = string(f.Message().FullName())
	} else if f.Enum() != nil {
		name = string(f.Enum().FullName())
	}
	if f.IsList() {
		return "repeated " + name
	} else if f.ContainingOneof() != nil {
		return "optional " + name
	}
	return name
}

var method = regexp.MustCompile(`Method\[.*\]\{.*\}`)

func TestMethodsAndCodesStay(t *testing.T) {
	var lines []string
	wire := load(t, packages.NeedTypes, module+"internal/wire")[0]
	for _, path := range wire.GoFiles {
		source, err := os.ReadFile(path)
		expect.NoError(t, err)
		lines = append(lines, method.FindAllString(string(source), -1)...)
	}
	scope := wire.Types.Scope()
	for _, name := range scope.Names() {
		if c, ok := scope.Lookup(name).(*types.Const); ok && (strings.HasPrefix(name, "Code") || strings.HasPrefix(name, "Right") || strings.HasPrefix(name, "Xattr")) {
			lines = append(lines, describe(c)...)
		}
	}
	wantListed(t, "testdata/methods.txt", lines)
}
