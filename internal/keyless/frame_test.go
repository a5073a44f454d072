package keyless

import (
	"bytes"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func du(path string, depth uint32) []byte {
	body, _ := proto.Marshal(&wire.Command{Path: []byte(path), Kind: &wire.Command_Du{Du: &wire.DuCommand{Depth: depth}}})
	return body
}

func quotaOf(owner *wire.QuotaSubject) []byte {
	body, _ := proto.Marshal(&wire.Command{Kind: &wire.Command_Quota{Quota: &wire.QuotaCommand{Owner: owner}}})
	return body
}

func framed(f frame) []byte {
	var buf [FrameSize]byte
	f.encode(&buf)
	return buf[:]
}

func request(body []byte) []byte { return framed(frame{version: Version, body: body}) }

// Programs and mounts of different releases meet, so these bytes must stay as they are.
func TestTheInterfaceStays(t *testing.T) {
	expect.Equal(t, "the ioctls", [2]uint32{IoctlStart, IoctlRead}, [2]uint32{0xdff870c0, 0xdff870c1})
	expect.Equal(t, "a request", string(bytes.TrimRight(request(du("a", 2)), "\x00")), "\x01\x00\x00\x00\x00\x00\x07\x00\x0a\x01a\x12\x02\x08\x02")
	expect.Equal(t, "a failure", string(bytes.TrimRight(framed(replyOf(nil, false, wire.Errorf(syscall.EACCES, "no"))), "\x00")), "\x01\x00\x0d\x00\x01\x00\x02\x00no")
}

func TestAReplyKeepsNothingThatItsBufferHeld(t *testing.T) {
	buf := (*[FrameSize]byte)(bytes.Repeat([]byte("x"), FrameSize))
	replyOf([]byte("output"), true, nil).encode(buf)
	expect.Equal(t, "the bytes that are left", bytes.Count(buf[:], []byte("x")), 0)
}

func TestBadRequestsAreRefused(t *testing.T) {
	const unknownField = "\xf8\x07\x01"
	for name, c := range map[string]struct {
		frame []byte
		want  error
	}{
		"a good one":           {request(du("a/b", wire.MaxDuDepth)), nil},
		"no frame":             {nil, syscall.EINVAL},
		"too long a body":      {append([]byte{1, 0, 0, 0, 0, 0, 0xff, 0xff}, make([]byte, maxBody)...), syscall.EINVAL},
		"a later version":      {framed(frame{version: Version + 1, body: du("", 0)}), syscall.EPROTONOSUPPORT},
		"a flag":               {framed(frame{version: Version, flags: 2, body: du("", 0)}), syscall.EINVAL},
		"no message":           {request([]byte{0xff}), syscall.EINVAL},
		"no command":           {request(nil), syscall.EOPNOTSUPP},
		"an unknown field":     {request(append(du("", 0), unknownField...)), syscall.EOPNOTSUPP},
		"an unknown option":    {request([]byte("\x12\x03" + unknownField)), syscall.EOPNOTSUPP},
		"a user's quota":       {request(quotaOf(&wire.QuotaSubject{Uid: 7})), nil},
		"an inode's quota":     {request(quotaOf(&wire.QuotaSubject{Ino: 7})), syscall.EINVAL},
		"groups of its choice": {request(quotaOf(&wire.QuotaSubject{Groups: []uint32{7}})), syscall.EINVAL},
		"an unknown owner":     {request([]byte("\x1a\x05\x0a\x03" + unknownField)), syscall.EOPNOTSUPP},
		"too deep":             {request(du("", wire.MaxDuDepth+1)), syscall.EINVAL},
		"a path that goes up":  {request(du("a/../..", 0)), syscall.EINVAL},
		"an absolute path":     {request(du("/a", 0)), syscall.EINVAL},
		"too long a path":      {request(du(strings.Repeat("a/", 2048)+"a", 0)), syscall.ENAMETOOLONG},
	} {
		_, err := decodeCommand(c.frame)
		expect.Error(t, name, err, c.want)
	}
}

func FuzzDecodeCommand(f *testing.F) {
	for _, body := range [][]byte{nil, du("", 0), du("a/b", 3), du("..", 99), quotaOf(nil), quotaOf(&wire.QuotaSubject{Uid: 7})} {
		f.Add(request(body)[:headerSize+len(body)])
	}
	f.Fuzz(func(t *testing.T, start []byte) {
		_, _ = decodeCommand(start) // which the kernel never sends with another size
		buf := make([]byte, FrameSize)
		copy(buf, start)
		c, err := decodeCommand(buf)
		if err != nil {
			if reply, bad := decode(framed(replyOf(nil, false, err))); bad != nil || reply.code == 0 || reply.code == wire.Code(syscall.EIO) {
				t.Fatalf("%v is answered with %+v, %v", err, reply, bad)
			}
			return
		}
		clear(buf) // as go-fuse may
		if path := string(c.Path); path != "" && (!filepath.IsLocal(path) || filepath.Clean(path) != path || strings.Contains(path, "\x00")) {
			t.Fatalf("the path %q was let through", path)
		}
		// All that the server will get is something that the mount knows.
		sent, err := proto.Marshal(c)
		expect.NoError(t, err)
		known := new(wire.Command)
		expect.NoError(t, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(sent, known))
		if !proto.Equal(known, c) || c.Kind == nil || c.GetDu().GetDepth() > wire.MaxDuDepth || c.GetQuota().GetOwner().GetIno() != 0 {
			t.Fatalf("%v was let through", c)
		}
	})
}
