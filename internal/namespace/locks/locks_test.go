package locks

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

var seed = flag.Uint64("seed", rand.Uint64(), "seed of the random test")

const (
	unlocked = wire.LockType_LOCK_TYPE_UNLOCK
	read     = wire.LockType_LOCK_TYPE_READ
	write    = wire.LockType_LOCK_TYPE_WRITE
	// The last cell stands for all bytes from there on.
	cells = 12
)

type holder struct {
	ino uint64
	Owner
}

// A model has the lock type of each byte, for each owner of each file.
type model map[holder][cells]wire.LockType

func (m model) set(ino uint64, l Lock) {
	key := holder{ino, l.Owner}
	bytes := m[key]
	for i := l.Start; i <= min(l.End, cells-1); i++ {
		bytes[i] = l.Type
	}
	if m[key] = bytes; bytes == [cells]wire.LockType{} {
		delete(m, key)
	}
}

func (m model) rivals(ino uint64, l Lock) map[Owner]bool {
	rivals := map[Owner]bool{}
	for h, bytes := range m {
		for _, held := range bytes[l.Start : min(l.End, cells-1)+1] {
			both := held != unlocked && l.Type != unlocked
			if h.ino == ino && h.Owner != l.Owner && h.Flock == l.Flock && both && (held == write || l.Type == write) {
				rivals[h.Owner] = true
			}
		}
	}
	return rivals
}

// ranges counts a session's runs of bytes with one type of lock.
func (m model) ranges(session uint64) (count int) {
	for h, bytes := range m {
		for _, run := range slices.Compact(bytes[:]) {
			if h.Session == session && run != unlocked {
				count++
			}
		}
	}
	return count
}

func TestAgainstAModelOfBytes(t *testing.T) {
	t.Logf("seed %d", *seed)
	random, want := rand.New(rand.NewPCG(*seed, 0)), model{}
	var table Table
	for step := range 20_000 {
		ino, owner := random.Uint64N(2), Owner{Session: random.Uint64N(3), ID: random.Uint64N(2), Flock: random.IntN(4) == 0}
		l := Lock{Owner: owner, Type: wire.LockType(random.IntN(3)), Start: random.Uint64N(cells)}
		if l.End = l.Start + random.Uint64N(5); l.End >= cells-1 {
			l.End = EndOfFile
		}
		rivals, found := want.rivals(ino, l), map[Owner]bool{}
		for held := range table.Conflicts(ino, l) {
			if found[held.Owner] = true; !rivals[held.Owner] {
				t.Fatalf("step %d: %+v is no conflict for %+v", step, held, l)
			}
		}
		if len(found) != len(rivals) {
			t.Fatalf("step %d: %+v conflicts with %v, want %v", step, l, found, rivals)
		}
		other := Owner{Session: random.Uint64N(3), ID: random.Uint64N(2), Flock: owner.Flock}
		if l.Type != unlocked && table.Blocks(ino, other, l) != rivals[other] {
			t.Fatalf("step %d: that %+v blocks %+v should be %t", step, other, l, rivals[other])
		}
		own := want[holder{ino, owner}]
		inside := l.Start > 0 && l.End < cells-1 && own[l.Start] != unlocked && len(slices.Compact(own[l.Start-1:l.End+2])) == 1
		if table.Splits(ino, l) != inside {
			t.Fatalf("step %d: that %+v splits a lock should be %t", step, l, inside)
		}
		if len(rivals) == 0 {
			table.Set(ino, FromWire(l.Session, l.Wire(ino)))
			want.set(ino, l)
		}
		if random.IntN(50) == 0 {
			freed := table.DropSession(owner.Session)
			for h := range want {
				if h.Session == owner.Session {
					if delete(want, h); !slices.Contains(freed, h.ino) {
						t.Fatalf("step %d: file %d is not among those freed, %v", step, h.ino, freed)
					}
				}
			}
		}

		got := model{}
		for ino, held := range table.All() {
			got.set(ino, held)
		}
		if _, holds := table.Held(ino, owner); !maps.Equal(got, want) || holds != (want[holder{ino, owner}] != [cells]wire.LockType{}) {
			t.Fatalf("step %d: after %+v the table has\n%v, want\n%v", step, l, got, want)
		}
		if count := table.Count(owner.Session); count != want.ranges(owner.Session) {
			t.Fatalf("step %d: the session has %d ranges, want %d", step, count, want.ranges(owner.Session))
		}
	}
	for session := range uint64(3) {
		table.DropSession(session)
	}
	if len(table.files)+len(table.sessions) > 0 {
		t.Errorf("an empty table keeps %v and %v", table.files, table.sessions)
	}
}

func TestClosingMarksOneOwnerUntilItLocksAgain(t *testing.T) {
	var table Table
	closer, other := Lock{Owner: Owner{ID: 1}, Type: write, End: 9}, Lock{Owner: Owner{ID: 2}, Type: write, Start: 10, End: 19}
	closing := func(l Lock) bool {
		held, _ := table.Held(1, l.Owner)
		return !held.Closing.IsZero()
	}
	table.Set(1, closer)
	table.Set(1, other)
	if table.MarkClosing(1, closer.Owner, time.Now()); !closing(closer) || closing(other) {
		t.Errorf("closing is %t for the closer and %t for the other", closing(closer), closing(other))
	}
	if table.Set(1, closer); closing(closer) {
		t.Error("a new lock is closing")
	}
}
