package store

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/quarantine"
	"github.com/pfs/pfs/server/internal/object/span"
)

// quarantined lists the quarantine page by page, and holds the totals to that.
func (r *rig) quarantined(want int) (all []quarantine.Entry) {
	r.t.Helper()
	var bytes int64
	for after := (quarantine.Version{}); ; {
		page, err := r.Quarantine().List(after, 2)
		must(r.t, err)
		for _, q := range page {
			all, after, bytes = append(all, q), q.Version, bytes+q.Bytes
		}
		if len(page) < 2 {
			break
		}
	}
	if count, total := r.Quarantine().Totals(); len(all) != want || count != int64(want) || total != bytes {
		r.t.Fatalf("the quarantine counts %d objects of %d bytes, and lists %+v; want %d", count, total, all, want)
	}
	return all
}

func (r *rig) wantQuarantined(v quarantine.Version, want []byte, unproven ...span.Span) {
	r.t.Helper()
	reader, err := r.Quarantine().Open(v)
	must(r.t, err)
	defer reader.Close()
	got := make([]byte, len(want)+10)
	n, bad, err := reader.Read(0, got)
	if must(r.t, err); !bytes.Equal(got[:n], want) || !slices.Equal(span.FromWire(bad), unproven) {
		r.t.Fatalf("read %d bytes, of which %v are unproven; want %d others, and %v", n, bad, len(want), unproven)
	}
}

func TestQuarantineKeepsEveryVersion(t *testing.T) {
	// The clock stands still, so it can't tell the versions apart.
	synctest.Test(t, func(t *testing.T) {
		r := onMemory(t, 1, 8)
		for i := range uint64(5) {
			o := ref(2 + i/3)
			truncate(o, 0)
			r.write(o, 0, noise(i, 5000))
			must(t, r.Quarantine().Add(o))
			must(t, r.Quarantine().Add(o))
			r.wantLength(o, 0)
			r.powerCut(0)
		}
		all := r.quarantined(5)
		for i, q := range all {
			if r.wantQuarantined(q.Version, noise(uint64(i), 5000)); q.Generation != 1 || q.Length != 5000 || q.Headerless {
				t.Errorf("listed %+v", q)
			}
		}
		must(t, r.Quarantine().Purge(all[1].Version, all[1].Version, all[4].Version))
		r.quarantined(3)
		r.powerCut(0)
		r.quarantined(3)
		if _, err := r.Quarantine().Open(all[1].Version); !errors.Is(err, syscall.ENOENT) {
			t.Fatalf("opening a purged version: %v", err)
		}
	})
}

func TestQuarantinedObjectsSayWhatIsProven(t *testing.T) {
	r, o := onDisk(t, 8), ref(1)
	data := slices.Concat(noise(1, 3*blockSize), make([]byte, 2*pageSize), noise(2, 100))
	gap := span.Of(3*blockSize, int64(len(data))-100)
	for _, headerless := range []bool{false, true} {
		r.write(o, 0, data[:gap.Lo])
		r.write(o, gap.Hi, data[gap.Hi:])
		must(t, r.Shape(o, int64(len(data)), span.Set{span.Of(10, 20)}.Wire()))
		r.reopen()
		r.flip(format.KeyOf(o).File(), 2*blockSize)
		stored, unproven := slices.Clone(data), span.Set{span.Of(10, 20), span.Of(2*blockSize, 3*blockSize)}
		stored[2*blockSize] ^= 4
		if headerless {
			r.flip(format.KeyOf(o).File()+format.SumsSuffix, 9)
			unproven = unproven.Add(gap)
		}
		must(t, r.Quarantine().Add(o))
		q := r.quarantined(1)[0]
		r.wantQuarantined(q.Version, stored, unproven...)
		reader, err := r.Quarantine().Open(q.Version)
		must(t, err)
		if next := reader.NextData(pageSize); q.Headerless != headerless || (next > pageSize) == headerless || next > gap.Hi {
			t.Errorf("%+v has data at %d", q, next)
		}
		reader.Close()
		must(t, r.Quarantine().Purge(q.Version))
	}
}

func TestCrashWhileReplacingAnObject(t *testing.T) {
	data := noise(1, 9000)
	for seed := range uint64(240) {
		r, o := onMemory(t, seed, 8), ref(1)
		r.write(o, 0, data)
		must(t, r.Shape(o, 9000, span.Set{span.Of(0, 10)}.Wire()))
		r.syncObject(o)
		successor := ref(1)
		successor.Generation = 3
		r.memory.DieIn(int(seed % 40))
		failure := r.Quarantine().Replace(successor, 20_000)
		r.die()
		if seed%3 > 0 {
			r.memory.PowerCut(0.5)
			r.boots++
		}
		r.memory.DieIn(int(seed % 13))
		_ = r.open()
		r.powerCut(0.5)

		if d := r.digest(o); d.Generation == 0 && failure != nil {
			r.want(o, 10, data[10:])
			r.quarantined(0)
		} else if d.Length != 20_000 || !slices.Equal(span.FromWire(d.Lost), span.Set{span.Of(0, 20_000)}) {
			t.Fatalf("seed %d: the object is %v", seed, d)
		}
		must(t, r.Quarantine().Replace(successor, 20_000))
		r.wantEIO(successor, 19_999, 1)
		r.wantQuarantined(r.quarantined(1)[0].Version, data, span.Of(0, 10))
	}
}

func TestQuarantineOnAFullDisk(t *testing.T) {
	r, o, data := onMemory(t, 1, 8), ref(1), noise(1, 9000)
	r.write(o, 0, data)
	r.reopen()
	r.memory.FillIn(0)
	if err := r.Quarantine().Replace(o, 9000); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("replacing: %v", err)
	}
	r.want(o, 0, data)
	must(t, r.Quarantine().Add(o))
	v := r.quarantined(1)[0].Version
	r.wantQuarantined(v, data)
	must(t, r.Quarantine().Purge(v))
}

// stuckData is a disk that can't rename data files.
type stuckData struct{ disk.Disk }

func (d stuckData) Rename(from, to string) error {
	if !strings.HasSuffix(from, format.SumsSuffix) {
		return syscall.ENOSPC
	}
	return d.Disk.Rename(from, to)
}

func TestAFailedMoveLeavesTheObjectWhole(t *testing.T) {
	r, o, data := onMemory(t, 1, 8), ref(1), noise(1, 9000)
	r.write(o, 0, data)
	r.disk = stuckData{r.disk}
	r.reopen()
	if err := r.Quarantine().Add(o); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("moving: %v", err)
	}
	r.powerCut(0)
	r.want(o, 0, data)
	r.quarantined(0)
}

func TestUnknownIsNotMissing(t *testing.T) {
	data := noise(1, 9000)
	for name, damage := range map[string]func(r *rig, sums string){
		"garbled header": func(r *rig, sums string) { r.flip(sums, 3) },
		"no sums file":   func(r *rig, sums string) { must(t, r.disk.Remove(sums)) },
		"empty sums file": func(r *rig, sums string) {
			must(t, r.disk.Replace(sums, nil))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, o := onDisk(t, 8), ref(1)
			o.End = r.write(o, 0, data).Length
			r.reopen()
			damage(r, format.KeyOf(o).File()+format.SumsSuffix)
			if d := r.digest(o); d.Unknown == "" || d.Exists {
				t.Fatalf("the digest is %v", d)
			}
			if err := r.Shape(o, 9000, nil); !errors.Is(err, syscall.EIO) {
				t.Fatalf("shaping: %v", err)
			}
			r.wantInspect(o, -1, 0)
			// A write either fails, or must not destroy the bytes.
			if _, err := r.Write(Request{Object: o}, at(0, 1), []byte{0}); err != nil {
				must(t, r.Quarantine().Add(o))
			}
			var unproven span.Set
			if name != "garbled header" {
				unproven = span.Set{span.Of(0, 9000)}
			}
			r.wantQuarantined(r.quarantined(1)[0].Version, data, unproven...)
			must(t, r.Shape(o, 9000, nil))
		})
	}
}

func TestEmptyLeftoversAreMissingAndGo(t *testing.T) {
	r, o := onMemory(t, 1, 8), ref(1)
	r.memory.DieIn(6)
	if _, err := r.Write(Request{Object: o}, at(0, 1), []byte{1}); err == nil {
		t.Fatal("the write succeeded")
	}
	r.kill()
	names, err := r.ListAfter(o.Group, format.Name{}, 9)
	if d := r.digest(o); err != nil || len(names) != 1 || d.Exists || d.Unknown != "" {
		t.Fatalf("listed %v, %v, with the digest %v", names, err, d)
	}
	if files, err := r.disk.List(format.GroupDir(o.Group)); err != nil || len(files) > 0 {
		t.Fatalf("the digest has left %v, %v", files, err)
	}
}

func (r *rig) wantInspect(o *wire.Object, verify, want int64) {
	r.t.Helper()
	if got, err := r.Inspect(o, verify); err != nil || got != want {
		r.t.Fatalf("found damage at %d, error %v, want %d", got, err, want)
	}
}
