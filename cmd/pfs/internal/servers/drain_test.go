package servers

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

func TestDrainEndsOnlyWhenAllIsVerified(t *testing.T) {
	type moment struct {
		after                     time.Duration
		groups, auditing, blocked uint32
		kept, damaged             uint64
		want                      string // in the line or the error, or empty for the end
	}
	for name, moments := range map[string][]moment{
		"sound":         {{groups: 2, want: "2 groups to move"}, {auditing: 1, want: "Checking"}, {}},
		"blocked audit": {{auditing: 1, blocked: 1, want: "I/O server 2 is down"}, {}},
		"older damage":  {{groups: 1, damaged: 3, want: "to move"}, {damaged: 3}},
		"new damage":    {{groups: 1, damaged: 3, want: "to move"}, {damaged: 5, want: "2 files turned out"}},
		"shrinking quarantine": {
			{kept: 3, want: "3 objects in the quarantine"},
			{after: time.Minute, kept: 2, want: "2 objects in the quarantine"},
			{after: time.Minute, groups: 1, kept: 2, want: "to move"},
			{after: time.Minute, kept: 2, want: "2 objects in the quarantine"},
			{},
		},
		"lasting quarantine": {{kept: 1, want: "in the quarantine"}, {after: time.Minute, kept: 1, want: "could not be verified"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := &drainWatch{server: 1}
			for i, m := range moments {
				time.Sleep(m.after)
				line, err := w.progress(&wire.StatusReply{
					Servers: []*wire.ServerStatus{
						{Server: &wire.Server{Id: 1, Role: wire.ServerRole_SERVER_ROLE_DRAINING}, Up: true, Groups: m.groups, Quarantined: &wire.Quarantined{Objects: m.kept}},
						{Server: &wire.Server{Id: 2}, Up: m.blocked == 0},
					},
					Health:       &wire.Health{Auditing: m.auditing, AuditsBlocked: m.blocked},
					DamagedFiles: &m.damaged,
				})
				if ended := line == "" && err == nil; ended != (m.want == "") || !strings.Contains(fmt.Sprint(line, err), m.want) {
					t.Errorf("%s, step %d: got %q and the error %v, want %q", name, i, line, err, m.want)
				}
			}
		})
	}
}
