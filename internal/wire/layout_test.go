package wire

import (
	"reflect"
	"testing"

	"github.com/pfs/pfs/layout"
)

func TestLayoutKeepsEveryField(t *testing.T) {
	l := layout.Layout{
		Distribution: layout.TwoD, StripeSize: 8192, StripeCount: 5, Servers: []layout.ServerID{7, 3},
		Copies: 3, MinCopies: 2, InlineSize: layout.NoInline, Bands: 4, BandStripes: 9, Strips: []layout.Strip{{Object: 1, Size: 6}},
		Durable: layout.DurableAtFsync, Pool: "ssd", Spill: "hdd",
	}
	for field, value := range reflect.ValueOf(l).Fields() {
		if value.IsZero() {
			t.Errorf("the test leaves %s unset", field.Name)
		}
	}
	if got := FromLayout(l).Value(); !reflect.DeepEqual(got, l) {
		t.Errorf("%v became %v", l, got)
	}
	if got := (*Layout)(nil).Value(); !reflect.DeepEqual(got, layout.Layout{}) {
		t.Errorf("nil became %v", got)
	}
}
