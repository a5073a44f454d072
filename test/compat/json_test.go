package compat

import (
	"cmp"
	"go/ast"
	"go/constant"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/pfs/pfs/internal/settings"
)

// commandsOf names the commands whose JSON a source file prints, where the file's name doesn't.
var commandsOf = map[string][]string{
	"backuplist":       {"backup"},
	"damaged":          {"damaged", "remove"},
	"findoutput":       {"find"},
	"fsck":             {"fsck", "scrub"},
	"keyshow":          {"key show"},
	"layoutget":        {"layout get"},
	"quarantine":       {"quarantine list", "quarantine purge"},
	"quotaoutput":      {"quota"},
	"recoveroutput":    {"recover"},
	"snapshotcreate":   {"snapshot create"},
	"snapshotdiff":     {"snapshot diff"},
	"snapshotlist":     {"snapshot list"},
	"snapshotschedule": {"snapshot schedule"},
	"tierstatus":       {"tier status"},
	"topdisplay":       {"top"},
	"trashempty":       {"trash empty"},
	"trashlist":        {"trash list"},
	"trashrestore":     {"trash restore"},
	"trashset":         {"trash set"},
}

// The fields come from the types, since no one cluster shows them all.
func TestJSONFieldsStay(t *testing.T) {
	var lines []string
	printing := map[string]bool{} // by section of the config file
	eachCall(t, module+"cmd/pfs/...", func(p *packages.Package, call *ast.CallExpr, callee *types.Func) {
		if !strings.HasPrefix(strings.ToLower(callee.Name()), "printjson") {
			return
		}
		file := strings.TrimSuffix(filepath.Base(p.Fset.Position(call.Pos()).Filename), ".go")
		commands := commandsOf[file]
		if commands == nil {
			commands = []string{file}
		}
		for _, command := range commands {
			printing["pfs."+strings.ReplaceAll(command, " ", ".")] = true
			lines = append(lines, describeValue("pfs "+command+": ", p.TypesInfo, call.Args[1])...)
		}
	})
	for section := range printing {
		if _, exists := settings.Sections[section]; !exists {
			t.Errorf("there is no command %s: say in commandsOf whose JSON that file prints", section)
		}
	}
	for section, flags := range settings.Sections {
		parent := strings.TrimSuffix(section, filepath.Ext(section))
		if slices.Contains(strings.Fields(flags), "json") && !printing[section] && !printing[parent] {
			t.Errorf("%s takes --json, and no fields were found for it: add it to commandsOf", section)
		}
	}
	wantListed(t, "testdata/json.txt", lines)
}

// describeValue takes the keys of a map literal as fields, and otherwise goes by the type.
func describeValue(root string, info *types.Info, value ast.Expr) (lines []string) {
	literal, _ := value.(*ast.CompositeLit)
	if _, isMap := info.TypeOf(value).(*types.Map); !isMap || literal == nil {
		return describeJSON(root, info.TypeOf(value))
	}
	for _, element := range literal.Elts {
		pair := element.(*ast.KeyValueExpr)
		path := root + "." + constant.StringVal(info.Types[pair.Key].Value)
		lines = append(append(lines, path+always), describeJSON(path, info.TypeOf(pair.Value))...)
	}
	return lines
}

// always has a line of its own, so a field may stop being optional, but not start.
const always = " is never left out"

// describeJSON has a line for each value below a path, as package json writes them.
func describeJSON(path string, t types.Type) []string {
	if text, _, _ := types.LookupFieldOrMethod(t, true, nil, "MarshalText"); text != nil && !hasTags(t) {
		return []string{path + " string"}
	}
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		return describeJSON(path, t.Elem())
	case *types.Slice:
		if types.Identical(t.Elem(), types.Typ[types.Byte]) {
			return []string{path + " base64"}
		}
		return describeJSON(path+"[]", t.Elem())
	case *types.Map:
		return describeJSON(path+".*", t.Elem())
	case *types.Struct:
		return describeObject(path, t, false)
	case *types.Basic:
		if t.Info()&types.IsInteger != 0 {
			return []string{path + " integer"}
		}
	}
	return []string{path + " " + t.Underlying().String()}
}

// hasTags tells a layout, which is an object although it also has a text, from a time.
func hasTags(t types.Type) bool {
	s, ok := t.Underlying().(*types.Struct)
	return ok && s.NumFields() > 0 && s.Tag(0) != ""
}

func describeObject(path string, s *types.Struct, optional bool) (lines []string) {
	for i := range s.NumFields() {
		field := s.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(s.Tag(i)).Get("json"), ",")
		target := field.Type()
		pointer, indirect := target.(*types.Pointer)
		if indirect {
			target = pointer.Elem()
		}
		if inner, ok := target.Underlying().(*types.Struct); ok && field.Embedded() && name == "" {
			lines = append(lines, describeObject(path, inner, optional || indirect)...)
		} else if field.Exported() && name != "-" {
			below := path + "." + cmp.Or(name, field.Name())
			if lines = append(lines, describeJSON(below, field.Type())...); !optional && !strings.Contains(options, "omit") {
				lines = append(lines, below+always)
			}
		}
	}
	return lines
}

// eachCall visits the calls of known functions and methods in the packages of a pattern.
func eachCall(t *testing.T, pattern string, visit func(*packages.Package, *ast.CallExpr, *types.Func)) {
	for _, p := range load(t, packages.NeedSyntax|packages.NeedTypes|packages.NeedTypesInfo, pattern) {
		for _, file := range p.Syntax {
			for node := range ast.Preorder(file) {
				if call, ok := node.(*ast.CallExpr); ok {
					if callee := typeutil.StaticCallee(p.TypesInfo, call); callee != nil {
						visit(p, call, callee)
					}
				}
			}
		}
	}
}
