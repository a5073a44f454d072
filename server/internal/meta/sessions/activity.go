package sessions

import (
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A page of sessions ends at activityPage of them, or once it has activityBytes. That leaves
// room in the reply for the servers.
const (
	activityPage  = 1024
	activityBytes = wire.MaxHeader / 2
)

// Activity returns a page of what pfs top shows of the sessions, and whether there are
// more. A user key sees only its own user's.
func (t *Table) Activity(tx *txn.Tx, req *wire.ActivityRequest) (list []*wire.ClientActivity, more bool) {
	var bytes int
	for _, id := range t.IDs() {
		s := t.sessions[id]
		if id <= req.After || tx.User != nil && !s.ownedBy(&tx.User.UID) {
			continue
		}
		if len(list) == activityPage || bytes >= activityBytes {
			return list, true
		}
		client := &wire.ClientActivity{Session: id, Info: s.info, Version: s.version, Uid: s.uid, Tallies: s.activity.Current(tx.Now)}
		if req.WithLoad {
			client.Load = s.load.Current(tx.Now)
		}
		list, bytes = append(list, client), bytes+proto.Size(client)
	}
	return list, false
}
