package sessions

import (
	"math"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/telemetry/load"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

func TestTheLoadOfManyMountsComesInPagesThatFit(t *testing.T) {
	const mounts, most = 300, math.MaxUint64
	f, report, now := newFixture(t), &wire.Load{Span: 1}, time.Now()
	for range load.MaxRows {
		report.Rows = append(report.Rows, &wire.LoadRow{Name: make([]byte, 100), Requests: most, Spent: most, Read: most, Written: most})
	}
	for range mounts {
		f.sessions[f.open()].load.Set(report, nil, now)
	}
	rows := 0
	for req, more := (&wire.ActivityRequest{WithLoad: true}), true; more; {
		reply := &wire.ActivityReply{}
		reply.Clients, more = f.Activity(&txn.Tx{Now: now}, req)
		if size := proto.Size(reply); size > wire.MaxHeader {
			t.Fatalf("a page has %d bytes", size)
		}
		for _, client := range reply.Clients {
			req.After, rows = client.Session, rows+len(client.Load.Rows)
		}
	}
	expect.Equal(t, "the rows", rows, mounts*load.MaxRows)
}
