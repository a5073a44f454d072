package shipping

import (
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

func TestKeepersAreInDifferentDomainsOrElseOnDifferentHosts(t *testing.T) {
	for places, second := range map[string]uint32{"r/a r/a r/b q/c": 4, "r/a r/a r/b r/c": 3, "r/a r/a r/a": 2, "r/a a/a r/b": 3} {
		var all []*keeper
		for i, place := range strings.Fields(places) {
			domain, host, _ := strings.Cut(place, "/")
			all = append(all, &keeper{Server: Server{&wire.Server{Id: uint32(i + 1), Domain: domain, Host: host}, true}})
		}
		if got := assign(all, time.Now()); len(got) != 2 || got[0].Id != 1 || got[1].Id != second {
			t.Errorf("of %s the keepers are %v, want 1 and %d", places, got, second)
		}
	}
}
