package compat

import (
	"go/ast"
	"go/constant"
	"go/types"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// reported says what the first argument of each method of metrics.Report names.
var reported = map[string]string{"Gauge": "gauge", "Flag": "gauge", "Counter": "counter", "Seconds": "counter", "Durations": "histogram", "With": "label"}

// The names come from the code, since a metric may be absent until something goes wrong.
func TestMetricsStay(t *testing.T) {
	const home = module + "internal/telemetry/metrics"
	var lines []string
	eachCall(t, module+"...", func(p *packages.Package, call *ast.CallExpr, callee *types.Func) {
		method, ok := strings.CutPrefix(callee.FullName(), "("+home+".Report).")
		if !ok || reported[method] == "" {
			return
		}
		if name := p.TypesInfo.Types[call.Args[0]].Value; name != nil {
			lines = append(lines, reported[method]+" "+constant.StringVal(name))
		} else if p.PkgPath != home {
			t.Errorf("%v: a name that is not a constant can't be listed", p.Fset.Position(call.Pos()))
		}
	})
	wantListed(t, "testdata/metrics.txt", lines)
}
