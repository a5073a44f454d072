package layout_test

import (
	"reflect"
	"testing"

	"github.com/pfs/pfs/layout"
)

// FuzzText holds that whatever is accepted is valid, and reads back the same
// from both of its written forms.
func FuzzText(f *testing.F) {
	for _, seed := range []string{
		"stripe_size=4M stripe_count=8 copies=2", "servers=1,3,4 inline_size=off", "distribution=twod bands=3 band_stripes=4",
		"strips=0:32K;1:64K", "dist_params=strip_size:65536,num_groups:2", `{"stripe_size":65536,"servers":[2,1]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var l, fromText, fromJSON layout.Layout
		if l.UnmarshalText(input) != nil && l.UnmarshalJSON(input) != nil {
			return
		}
		if err := l.Validate(); err != nil {
			t.Fatalf("%q was accepted, but: %v", input, err)
		}
		encoded, err := l.MarshalJSON()
		if err != nil || fromText.UnmarshalText([]byte(l.String())) != nil || fromJSON.UnmarshalJSON(encoded) != nil ||
			fromText.String() != l.String() || !reflect.DeepEqual(fromText, fromJSON) {
			t.Fatalf("%q is %q, and reads back as %q and %q", input, l, fromText, fromJSON)
		}
	})
}
