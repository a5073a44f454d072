package device

import (
	"encoding/binary"
	"os"
	"slices"
	"syscall"
	"testing"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/testenv/expect"
)

// The slots here are laid out as docs/formats.md sets down version 1, and not by this package's constants.
func TestWhatBecomesOfTheRequestsOfADaemonThatHasDied(t *testing.T) {
	const arriving, parked, begun, answered = 0, 1, 2, 3
	const rename, fsync = 12, 20
	const served, failed, dropped, sent = "served", "failed", "dropped", "sent"
	write := func(flags uint32) []byte { return append(bytesOf(&gofuse.WriteIn{WriteFlags: flags})[40:], "bytes"...) }
	open := func(flags uint32) []byte { return bytesOf(&gofuse.OpenIn{Flags: flags})[40:] }
	cases := []struct {
		what                  string
		opcode, stage, deaths uint32
		body                  []byte
		want                  string
	}{
		{"a rename that had not begun", rename, parked, 0, nil, served},
		{"a rename that had", rename, begun, 0, nil, failed},
		{"a rename that was done", rename, answered, 0, nil, sent},
		{"a rename that was arriving", rename, arriving, 0, nil, failed},
		{"a sync", fsync, begun, 0, nil, failed},
		{"a program's write", opWrite, begun, 0, write(0), failed},
		{"a writeback", opWrite, begun, 0, write(gofuse.WRITE_CACHE), served},
		{"a writeback that may lack bytes", opWrite, arriving, 0, write(gofuse.WRITE_CACHE), failed},
		{"an open", opOpen, begun, 0, open(0), served},
		{"an open that truncates", opOpen, begun, 0, open(syscall.O_TRUNC), failed},
		{"a forget that had not begun", opForget, parked, 0, nil, served},
		{"a forget that had", opForget, begun, 0, nil, dropped},
		{"a read", opRead, begun, 1, nil, served},
		{"a read that kills daemons", opRead, begun, 2, nil, failed},
	}
	requests, err := os.Create(t.TempDir() + "/requests")
	expect.NoError(t, err)
	defer requests.Close()
	for i, each := range cases {
		head := binary.NativeEndian.AppendUint32(make([]byte, 0, 4016), each.stage)
		head = binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(head, 0), each.deaths)
		head = append(append(head, 0, 0, 0, 0), bytesOf(&gofuse.OutHeader{Length: 16, Unique: uint64(i + 1)})...)
		header := gofuse.InHeader{Length: uint32(40 + len(each.body)), Opcode: each.opcode, Unique: uint64(i + 1)}
		_, err := requests.WriteAt(slices.Concat(head[:4016], bytesOf(&header), each.body, make([]byte, 4096)), int64(i)*(1<<20+64<<10))
		expect.NoError(t, err)
	}

	kernel, err := os.Create(t.TempDir() + "/replies")
	expect.NoError(t, err)
	defer kernel.Close()
	c, err := New(kernel, func() { t.Error("the memory is not shared") }, zap.NewNop())
	expect.NoError(t, err)
	defer c.Requests().Close()
	_, err = c.Inherit(requests)
	expect.NoError(t, err)
	c.sendFailures()

	got := map[uint64]string{}
	replies, err := os.ReadFile(kernel.Name())
	expect.NoError(t, err)
	for reply := range slices.Chunk(replies, 16) {
		header := as[gofuse.OutHeader](slices.Clone(reply))
		got[header.Unique] += map[int32]string{0: sent, -int32(syscall.EIO): failed}[header.Status]
	}
	for unique, s := range c.busy {
		if s.stage() == stageParked {
			got[unique] += served
		}
	}
	for i, each := range cases {
		if got[uint64(i+1)] == "" {
			got[uint64(i+1)] = dropped
		}
		expect.Equal(t, each.what, got[uint64(i+1)], each.want)
	}
}
