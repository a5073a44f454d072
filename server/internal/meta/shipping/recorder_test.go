package shipping

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/store"
)

type records map[string][]byte

// memory is a store in a map.
type memory struct {
	store.Store
	mu     sync.Mutex
	values records
	// syncing, if set, is called once the writes show.
	syncing func()
}

func (m *memory) copy() *memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &memory{values: maps.Clone(m.values)}
}

func (m *memory) Get(key string) ([]byte, error) { return m.copy().values[key], nil }

func (m *memory) Scan(from, to string, visit func(string, []byte) bool) error {
	values := m.copy().values
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if key >= from && key < to && !visit(key, values[key]) {
			break
		}
	}
	return nil
}

func (m *memory) Apply(writes []store.Write, _ func()) error {
	m.mu.Lock()
	for _, w := range writes {
		if m.values[w.Key] = w.Value; w.Value == nil {
			delete(m.values, w.Key)
		}
	}
	m.mu.Unlock()
	if m.syncing != nil {
		m.syncing()
	}
	return nil
}

func logged(key string) bool { return key[0] != 's' }

// namespace returns what a restore must bring back.
func (m *memory) namespace() records {
	values := m.copy().values
	maps.DeleteFunc(values, func(key string, _ []byte) bool { return key >= tables.End || !logged(key) })
	return values
}

func sectionOf(file []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
}

func restore(t *testing.T, file, log []byte) records {
	im, err := backup.Load(sectionOf(file))
	expect.NoError(t, err)
	if log != nil {
		expect.NoError(t, im.Replay(sectionOf(log)))
	}
	values := records{}
	expect.NoError(t, im.Scan(tables.First, tables.End, func(key string, value []byte) error {
		if logged(key) {
			values[key] = bytes.Clone(value)
		}
		return nil
	}))
	return values
}

func recorderOn(t *testing.T, db *memory) *Recorder {
	r, err := NewRecorder(db, logged)
	expect.NoError(t, err)
	return r
}

func put(t *testing.T, db store.Store, key, value string) {
	expect.NoError(t, db.Apply([]store.Write{{Key: key, Value: []byte(value)}}, func() {}))
}

// One keeper's files follow a store through restarts, rollbacks, overflows and runs of the
// first release. Whenever its log can be continued, it must then restore to the store.
func TestContinuedLogAlwaysMatchesTheStore(t *testing.T) {
	random, continued := gen.Rand(t), 0
	db := &memory{values: records{}}
	r, saved := recorderOn(t, db), db.copy()
	var file, log []byte
	var end backup.Position
	commit := func(to store.Store) {
		writes := []store.Write{{Key: "session", Value: []byte{1}}}
		for range random.IntN(4) {
			value := [][]byte{nil, {}, gen.Bytes(random.Uint64(), 20)}[min(random.IntN(4), 2)]
			writes = append(writes, store.Write{Key: fmt.Sprint("k", random.IntN(30)), Value: value})
		}
		expect.NoError(t, to.Apply(writes, func() {}))
	}
	start := func(to store.Store) { put(t, to, tables.Super.Key(), fmt.Sprint(random.Uint64())) }
	for range 1500 {
		switch n := random.IntN(100); {
		case n < 70:
			commit(r)
		case n < 72:
			saved = db.copy()
		case n < 80:
			switch n {
			case 72:
				db = saved.copy()
			case 73:
				start(db)
				commit(db)
			}
			r = recorderOn(t, db)
			r.limit = 2000 << random.IntN(4)
			start(r)
		case file == nil || !r.continues(end):
			end = r.head()
			commit(r)
			var w bytes.Buffer
			expect.NoError(t, backup.Write(&w, 1, func(visit func(string, []byte) bool) error {
				at, err := r.snapshot(visit)
				visit(backup.Link{Log: 1, At: at}.Record())
				return err
			}))
			file, log = w.Bytes(), backup.LogHeader(1, end)
		default:
			record, to, err := r.record(end, 0)
			expect.NoError(t, err)
			log, end, continued = append(log, record...), to, continued+1
			if !maps.EqualFunc(restore(t, file, log), db.namespace(), bytes.Equal) {
				t.Fatalf("the backup and its log differ from the store at %v", end)
			}
			r.release(end.Number)
		}
		if r.bytes > r.limit+1000 {
			t.Fatalf("the queue has %d bytes, past its limit of %d", r.bytes, r.limit)
		}
	}
	if continued < 120 {
		t.Errorf("the log was continued only %d times", continued)
	}
}

func TestOnlyDurableBatchesAreShipped(t *testing.T) {
	db := &memory{values: records{}}
	r := recorderOn(t, db)
	from := r.head()
	db.syncing = func() {
		if record, _, err := r.record(from, 0); record != nil || err != nil {
			t.Errorf("during the sync there is the record %q, %v", record, err)
		}
	}
	put(t, r, "k", "v")
	if record, _, err := r.record(from, 0); record == nil {
		t.Errorf("after the sync there is no record: %v", err)
	}
}

func TestStubsGoOnceTheyAreReleased(t *testing.T) {
	db := &memory{values: records{}}
	r := recorderOn(t, db)
	for i := range 200 {
		if put(t, r, "k", "v"); i >= 100 {
			r.release(r.head().Number)
		}
	}
	stubs := slices.DeleteFunc(slices.Collect(maps.Keys(db.values)), func(key string) bool { return !strings.HasPrefix(key, stubPrefix) })
	expect.Equal(t, "stubs", len(stubs), 2)
}
