package store

import (
	"math/rand/v2"
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

func BenchmarkRequests(b *testing.B) {
	const objectSize = 128 << 20
	random := func(int64) int64 { return rand.Int64N(objectSize/blockSize) * blockSize }
	inOrder := func(step int64) func(int64) int64 {
		return func(i int64) int64 { return i % (objectSize / step) * step }
	}
	r, o, buf := onDisk(b, 1000), ref(1), noise(1, 1<<20)
	for off := int64(0); off < objectSize; off += 1 << 20 {
		r.write(o, off, buf)
	}
	for _, c := range []struct {
		name                  string
		offset                func(i int64) int64
		length, stride, count int64
	}{
		{"1MiB", inOrder(1 << 20), 1 << 20, 0, 1},
		{"4KiB-random", random, blockSize, 0, 1},
		{"47KB", inOrder(47_008), 47_008, 0, 1},
		{"4096x64B", inOrder(1 << 20), 64, 256, 4096},
	} {
		payload := buf[:c.length*c.count]
		measure := func(name string, do func([]*wire.Run) error) {
			b.Run(name+"-"+c.name, func(b *testing.B) {
				r.syncObject(o)
				b.SetBytes(int64(len(payload)))
				runs := []*wire.Run{{Length: c.length, Stride: c.stride, Count: c.count}}
				for i := int64(0); b.Loop(); i++ {
					runs[0].Offset = c.offset(i)
					if err := do(runs); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		measure("write", func(runs []*wire.Run) error {
			_, err := r.Write(Request{Object: o}, runs, payload)
			return err
		})
		measure("read", func(runs []*wire.Run) error {
			_, _, err := r.Read(Request{Object: o}, runs, payload)
			return err
		})
	}
}

func BenchmarkSmallObjects(b *testing.B) {
	r, data := onDisk(b, 1000), noise(1, 20_000)
	var objects []*wire.Object
	b.Run("create", func(b *testing.B) {
		for b.Loop() {
			objects = append(objects, ref(uint64(len(objects))))
			r.write(objects[len(objects)-1], 0, data)
		}
	})
	b.Run("create-sync-delete", func(b *testing.B) {
		for o := ref(1 << 40); b.Loop(); o.Ino++ {
			r.write(o, 0, data)
			r.syncObject(o)
			must(b, r.Delete([]*wire.Object{o})[0])
		}
	})
}
