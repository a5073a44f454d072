package ops

import "testing"

func TestInlineContentMayOnlyBeExtended(t *testing.T) {
	for content, want := range map[string]bool{
		"ab\x00\x00cd": true, "ab\x00\x00": true, "ab": true,
		"a": false, "xb\x00\x00cd": false, "ab\x00xcd": false,
	} {
		if got := extends([]byte(content), []byte("ab"), 4); got != want {
			t.Errorf("%q over two bytes and a hole of two: got %t", content, got)
		}
	}
}
