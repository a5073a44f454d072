package mountopt

import (
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestCommasInQuotesStayInTheirOption(t *testing.T) {
	var typed, again List
	expect.NoError(t, typed.Set(`ro,,context="system_u:object_r:Nfs_t:s0:c1,c2",x-note="a,b"`))
	expect.NoError(t, typed.Set(`"comment=c,d",rootcontext=u:r:t:s0`))
	expect.NoError(t, again.Set(typed.String()))
	expect.Equal(t, "options", strings.Join(again, " "), `ro context="system_u:object_r:Nfs_t:s0:c1,c2" x-note="a,b" comment=c,d rootcontext=u:r:t:s0`)
	o, err := Parse(again)
	expect.NoError(t, err)
	expect.Equal(t, "labels", strings.Join(o.Labels, " "), `context="system_u:object_r:Nfs_t:s0:c1,c2" rootcontext="u:r:t:s0"`)

	if typed.Set(`context="a,b`) == nil {
		t.Error("an open quote is taken")
	}
	for _, bad := range []string{`context=`, `context="a",suid,x="b"`} {
		if _, err := Parse([]string{bad}); err == nil {
			t.Errorf("%s is taken", bad)
		}
	}
}
