package shipping

import (
	"encoding/binary"
	"strings"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// A stub is what the store remembers of a batch until the keepers have it. Its key is
// the prefix and the batch's number. The value has the batch's time, the checksum of
// Super, and each key after its length as a uvarint. Other numbers are big-endian.
//
// The prefix is past the namespace's keys, so the first release never sees a stub.
type stub struct {
	backup.Position
	superSum uint32
	keys     []string
	whole    bool
}

const (
	stubPrefix     = tables.End + "b"
	stubHeaderSize = 12
)

func stubKey(number uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(stubPrefix), number))
}

func encodeStub(at backup.Position, superSum uint32, writes []store.Write) store.Write {
	value := make([]byte, 0, stubHeaderSize+24*len(writes))
	value = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(value, uint64(at.Time)), superSum)
	for _, w := range writes {
		value = append(binary.AppendUvarint(value, uint64(len(w.Key))), w.Key...)
	}
	return store.Write{Key: stubKey(at.Number), Value: value}
}

func decodeStub(key string, value []byte) (s stub) {
	number, ok := strings.CutPrefix(key, stubPrefix)
	if !ok || len(number) != 8 {
		return s
	}
	if s.Number = binary.BigEndian.Uint64([]byte(number)); len(value) < stubHeaderSize {
		return s
	}
	s.Time, s.superSum = int64(binary.BigEndian.Uint64(value)), binary.BigEndian.Uint32(value[8:])
	for rest := value[stubHeaderSize:]; len(rest) > 0; {
		length, n := binary.Uvarint(rest)
		if n <= 0 || length > uint64(len(rest)-n) {
			return s
		}
		s.keys, rest = append(s.keys, string(rest[n:][:length])), rest[n+int(length):]
	}
	s.whole = true
	return s
}
