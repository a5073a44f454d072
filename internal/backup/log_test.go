package backup

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire/tables"
)

const logID = 7

func at(number int) Position { return Position{uint64(number), int64(1000 + number)} }

func (r records) apply(changes records) records {
	r = maps.Clone(r)
	maps.Copy(r, changes)
	maps.DeleteFunc(r, func(_ string, value []byte) bool { return value == nil })
	return r
}

func (r records) record(from, to, synced int) []byte {
	return Span{at(from), at(to), uint64(synced)}.Record(maps.All(r))
}

func replayed(t testing.TB, base records, position int, log []byte) (*Image, error) {
	im, err := Load(sectionOf(base.linked(Link{logID, at(position)}).backup(1)))
	expect.NoError(t, err)
	return im, im.Replay(sectionOf(log))
}

func randomKey(r *rand.Rand) string { return fmt.Sprintf("%c%03d", "dix"[r.IntN(3)], r.IntN(150)) }

func randomChanges(r *rand.Rand, count int) records {
	changes := records{}
	for range count {
		changes[randomKey(r)] = [][]byte{nil, {}, gen.Bytes(r.Uint64(), 1+r.IntN(600))}[min(r.IntN(5), 2)]
	}
	return changes
}

// The backup is taken at any batch, even one in the middle of a record.
func TestImageMatchesAModel(t *testing.T) {
	r := gen.Rand(t)
	for range 20 {
		states := []records{records{}.apply(randomChanges(r, r.IntN(400)))}
		log, merged, from := LogHeader(logID, at(0)), records{}, 0
		for number := 1; number <= 12; number++ {
			changes := randomChanges(r, 20)
			states = append(states, states[number-1].apply(changes))
			if maps.Copy(merged, changes); number == 12 || r.IntN(3) == 0 {
				log, merged, from = append(log, merged.record(from, number, 0)...), records{}, number
			}
		}
		taken, want := r.IntN(13), states[12]
		im, err := replayed(t, states[taken], taken, log)
		expect.NoError(t, err)
		if last, _ := im.Time(); !contentOf(t, im, tables.First, "\xff\xff").equal(want) || last.UnixNano() != at(12).Time {
			t.Fatalf("a backup of batch %d and its log differ from the store, at %v", taken, last)
		}
		for range 100 {
			key := randomKey(r)
			if got, err := im.Get(key); err != nil || !bytes.Equal(got, want[key]) || (got == nil) != (want[key] == nil) {
				t.Fatalf("%s is %q, %v, and not %q", key, got, err, want[key])
			}
		}
		first, end, part := randomKey(r), randomKey(r), maps.Clone(want)
		maps.DeleteFunc(part, func(key string, _ []byte) bool { return key < first || key >= end })
		if !contentOf(t, im, first, end).equal(part) {
			t.Fatalf("the keys from %s to %s differ", first, end)
		}
	}
}

// threeRecords returns a log, and where each of its records ends. Each sets the key k to its number.
func threeRecords(synced func(number int) int) (log []byte, ends []int) {
	log = LogHeader(logID, at(0))
	for number := 1; number <= 3; number++ {
		log = append(log, records{"k": {byte(number)}}.record(number-1, number, synced(number))...)
		ends = append(ends, len(log))
	}
	return log, ends
}

func wantReplayedTo(t *testing.T, log []byte, number int) {
	t.Helper()
	im, err := replayed(t, records{"k": {0}}, 0, log)
	expect.NoError(t, err)
	end, err := FindEnd(sectionOf(log))
	expect.NoError(t, err)
	if value, _ := im.Get("k"); int(value[0]) != number || end.Position != at(number) || end.Size+im.Torn() != int64(len(log)) {
		t.Fatalf("the log was replayed to record %d and ends at %v, not at %d", value[0], end, number)
	}
}

func TestTornLogEndsAtItsLastWholeRecord(t *testing.T) {
	log, ends := threeRecords(func(int) int { return 0 })
	for i := logHeaderSize; i < len(log); i++ {
		whole, _ := slices.BinarySearch(ends, i+1)
		wantReplayedTo(t, log[:i], whole)
		// Later sectors may have reached the disk, and this one not.
		holed := slices.Clone(log)
		holed[i] ^= 0x10
		wantReplayedTo(t, holed, whole)
	}
	wantReplayedTo(t, append(log, make([]byte, 1<<20)...), 3)
}

func TestDamageToWhatWasSyncedIsAnError(t *testing.T) {
	log, ends := threeRecords(func(number int) int { return number - 1 })
	for i := range ends[1] {
		flipped := slices.Clone(log)
		flipped[i] ^= 0x10
		im, err := replayed(t, records{}, 0, flipped)
		wantText(t, err, "damaged")
		if damage, ok := errors.AsType[*LogDamage](err); im.Replayed() || i >= ends[0] && (!ok || damage.Whole.Size != int64(ends[0])) {
			t.Fatalf("a flip at %d gave %v", i, err)
		}
	}
}

func TestNoGapOrOtherHistoryIsReplayed(t *testing.T) {
	log, ends := threeRecords(func(int) int { return 0 })
	wantReplayedTo(t, slices.Concat(log[:ends[0]], log[ends[1]:]), 1)
	wantReplayedTo(t, slices.Concat(log[:ends[1]], log[ends[0]:]), 2)
	elsewhere := Span{From: Position{1, 5}, To: at(2)}.Record(maps.All(records{"k": {9}}))
	wantReplayedTo(t, slices.Concat(log[:ends[0]], elsewhere), 1)
	for _, header := range [][]byte{LogHeader(logID+1, at(0)), LogHeader(logID, at(1))} {
		_, err := replayed(t, records{}, 0, header)
		wantText(t, err, "another backup")
	}
}

// The changes get a right checksum, so that they reach the parser.
func FuzzReaders(f *testing.F) {
	log, _ := threeRecords(func(int) int { return 0 })
	f.Add(sample.linked(Link{logID, at(0)}).backup(1), log, []byte("\x01\x02kv\x01\x00k"))
	f.Add(sampleRecords().linked(Link{logID, at(0)}).backup(2), log[:logHeaderSize], []byte("\xff\xff\xff\xff\x0f\x00"))
	f.Fuzz(func(t *testing.T, file, log, changes []byte) {
		im, err := Load(sectionOf(file))
		if err != nil {
			return
		}
		if end, err := FindEnd(sectionOf(log)); err == nil {
			header := order.AppendUint32([]byte(recordMagic), uint32(len(changes)))
			header = seal(order.AppendUint64(Position{Number: end.Number + 1}.append(end.append(header)), 0), 0)
			log = slices.Concat(log[:end.Size], header, seal(slices.Clone(changes), 0))
		}
		_ = im.Replay(sectionOf(log))
		for key, value := range contentOf(t, im, tables.First, tables.End) {
			if got, err := im.Get(key); err != nil || !bytes.Equal(got, value) {
				t.Fatalf("%q is %q in a scan, and %q, %v alone", key, value, got, err)
			}
		}
		_, _ = pathsOf(im, "/")
	})
}
