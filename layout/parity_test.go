package layout

import (
	"strings"
	"testing"
)

func TestParseParity(t *testing.T) {
	for typed, want := range map[string]Parity{"4+2": {4, 2}, " 16 + 4\n": {16, 4}, "\uFEFF2+1": {2, 1}} {
		if got, err := ParseParity(typed); got != want || err != nil {
			t.Errorf("%q gives %v, %v", typed, got, err)
		}
	}
	for typed, cause := range map[string]string{
		"": "as in 4+2", "4": "as in 4+2", "4,2": "as in 4+2", "4+2+1": "as in 4+2", "k+m": "as in 4+2",
		"1+1": "2 to 16", "17+1": "2 to 16", "4+0": "1 to 4", "4+5": "1 to 4", "4+-1": "1 to 4",
	} {
		if _, err := ParseParity(typed); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gives %v, want an error with %q", typed, err, cause)
		}
	}
}
