package coherence

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
)

func TestSharedFilesAreExact(t *testing.T) {
	play(t,
		scene{"neighbours in a page", neighbours(37, 400)},
		scene{"neighbours across units", neighbours(300_007, 16)},
		scene{"appends", appendsAreAtomic},
		scene{"turns", readerKeepsUpInTurns},
		scene{"cached follower", follower(os.O_RDONLY)},
		scene{"direct follower", follower(os.O_RDWR)},
		scene{"sizes", sizesNeverLag},
	)
}

func neighbours(record, records int) func(*testing.T, folder, folder) {
	return func(t *testing.T, a, b folder) {
		const ranks = 4
		each := rounds(records)
		var files []*os.File
		for rank := range ranks {
			files = append(files, open(t, []folder{a, b}[rank%2].at("f"), os.O_CREATE|os.O_RDWR))
		}
		together(t, ranks, func(rank int) error {
			return repeat(each, func(i int) error {
				off := int64((i*ranks + rank) * record)
				return errorOf(files[rank].WriteAt(pattern(off, record), off))
			})()
		})
		want := pattern(0, ranks*each*record)
		for _, f := range files {
			wantAt(t, f, 0, want)
			end, err := f.Seek(0, io.SeekEnd)
			check(t, err)
			expect.Equal(t, "SEEK_END", end, int64(len(want)))
		}
		for _, f := range files {
			check(t, f.Close())
		}
		expect.File(t, a.at("f"), want)
		expect.File(t, b.at("f"), want)
	}
}

func appendsAreAtomic(t *testing.T, a, b folder) {
	const writers = 4
	each := rounds(200)
	line := func(writer, i int) string {
		length := 200
		if i%40 == 7 {
			length = 512*kib - 20
		}
		return fmt.Sprintln(writer, i, strings.Repeat(string(rune('a'+writer)), length))
	}
	var files []*os.File
	for writer := range writers {
		files = append(files, open(t, []folder{a, b}[writer%2].at("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND))
	}
	together(t, writers, func(writer int) error {
		return repeat(each, func(i int) error { return errorOf(files[writer].WriteString(line(writer, i))) })()
	})
	log, err := os.ReadFile(a.at("log"))
	check(t, err)
	var next [writers]int
	for got := range bytes.Lines(log) {
		writer := int(got[0]-'0') % writers
		check(t, expect.SameBytes(got, []byte(line(writer, next[writer]))))
		next[writer]++
	}
	expect.Equal(t, "lines of each writer", next, [writers]int{each, each, each, each})
}

func readerKeepsUpInTurns(t *testing.T, a, b folder) {
	put(t, a.at("log"), nil)
	reader, writer := open(t, b.at("log"), os.O_RDONLY), open(t, a.at("log"), os.O_WRONLY)
	for i := range rounds(40) {
		line := fill(i+1, 1+i*i)
		check(t, errorOf(writer.Write(line)))
		got, err := io.ReadAll(reader)
		check(t, errors.Join(err, expect.SameBytes(got, line)))
	}
}

// follower reads a file while it grows by writes that span stripe units.
func follower(access int) func(*testing.T, folder, folder) {
	return func(t *testing.T, a, b folder) {
		put(t, a.at("f"), nil)
		reader, writer := open(t, b.at("f"), access), open(t, a.at("f"), os.O_WRONLY)
		var written, read int64
		buf := make([]byte, 3*mib)
		during(t, repeat(rounds(48), func(i int) error {
			n, err := writer.Write(pattern(written, []int{5, 4099, 70_001, 2*mib + 3}[i%4]))
			written += int64(n)
			return err
		}), func() error {
			for {
				n, err := unix.Read(int(reader.Fd()), buf)
				if n <= 0 {
					return err
				}
				if err := expect.SameBytes(buf[:n], pattern(read, n)); err != nil {
					return fmt.Errorf("at offset %d: %w", read, err)
				}
				read += int64(n)
			}
		})
		expect.Equal(t, "bytes read", read, written)
	}
}

// A recall's notice makes the kernel discard the attributes that are on their
// way, so a reader that never rests is apt to be left with an old size.
func sizesNeverLag(t *testing.T, a, b folder) {
	put(t, a.at("f"), nil)
	reader, writer := open(t, b.at("f"), os.O_RDONLY), open(t, a.at("f"), os.O_WRONLY)
	var written atomic.Int64
	random, buf := gen.Rand(t), make([]byte, 64*kib)
	during(t, repeat(rounds(2000), func(int) error {
		n, err := writer.Write(pattern(written.Load(), 100))
		written.Add(int64(n))
		return err
	}), func() (err error) {
		atLeast := written.Load()
		var size int64
		how := []string{"fstat", "SEEK_END", "read", "read"}[random.IntN(4)]
		switch how {
		case "fstat":
			var st unix.Stat_t
			err = unix.Fstat(int(reader.Fd()), &st)
			size = st.Size
		case "SEEK_END":
			size, err = reader.Seek(0, io.SeekEnd)
		default:
			from, n := max(0, atLeast-150), 0
			n, err = unix.Pread(int(reader.Fd()), buf, from)
			if size = from + int64(n); err == nil {
				err = expect.SameBytes(buf[:n], pattern(from, n))
			}
		}
		if atMost := written.Load() + 100; err == nil && (size < atLeast || size > atMost) {
			err = fmt.Errorf("%s found the end at %d, want %d to %d", how, size, atLeast, atMost)
		}
		return err
	})
}
