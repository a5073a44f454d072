package coherence

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"syscall"
	"time"
)

// A player makes random calls through one client. A mount has only one, since
// calls that overlap on a mount can leave SEEK_END behind.
type player struct {
	id     int
	client actor
	files  [dataFiles]handles
	random *rand.Rand
}

const players = 4

// move returns the next call, after a pause now and then, which lets one client
// have a file to itself for a while.
func (p *player) move() func() ([]step, error) {
	if p.random.IntN(40) == 0 {
		time.Sleep(time.Duration(p.random.IntN(60)) * time.Millisecond)
	}
	if p.random.IntN(5) == 0 {
		return p.nameCall
	}
	return p.dataCall
}

func (p *player) dataCall() ([]step, error) {
	file := p.random.IntN(dataFiles)
	h, off := p.files[file], p.random.IntN(maxSize>>p.random.IntN(8))
	// within returns a length that keeps a call inside one block of the file.
	within := func(block int) int { return 1 + p.random.IntN(block-off%block) }
	data := func(n int) string { return string(fill(1+p.random.IntN(255), n)) }
	switch move := p.random.IntN(16); {
	case move < 4:
		written := data(within(unit))
		return []step{wrote(file, off, written)}, errorOf(h.direct.WriteAt([]byte(written), int64(off)))
	case move < 5:
		written := data(1 + p.random.IntN(unit))
		return []step{appended(file, written)}, errorOf(h.appender.Write([]byte(written)))
	case move < 6:
		return []step{truncated(file, off)}, h.direct.Truncate(int64(off))
	case move < 7:
		info, err := h.direct.Stat()
		if err != nil {
			return []step{failed(file, err)}, err
		}
		return []step{sawSize(file, "stat", int(info.Size()))}, nil
	case move < 8:
		size, err := h.direct.Seek(0, io.SeekEnd)
		return []step{sawSize(file, "SEEK_END", int(size))}, err
	case move < 11 && h.cached != nil:
		buf := make([]byte, within(pageSize))
		n, err := readOnce(h.cached, buf, off)
		return readCached(file, off, len(buf), string(buf[:n])), err
	}
	buf := make([]byte, within(unit))
	n, err := readOnce(h.direct, buf, off)
	return []step{read(file, off, len(buf), string(buf[:n]))}, err
}

func (p *player) nameCall() ([]step, error) {
	name := p.random.IntN(len(state{}.inodes))
	switch p.random.IntN(4) {
	case 0:
		return p.create(name)
	case 1:
		// Each player renames to names of its own. Linux answers a rename by itself
		// if another has just moved the same file to the same name.
		to := p.id + players*p.random.IntN(2)
		err := p.client.rename(fmt.Sprint(name), fmt.Sprint(to))
		return []step{renamed(name, to, err == nil)}, overlook(err, fs.ErrNotExist)
	}
	info, err := p.client.stat(fmt.Sprint(name))
	return []step{lookedUp(name, inode(info, err))}, overlook(err, fs.ErrNotExist)
}

func (p *player) create(name int) ([]step, error) {
	f, err := p.client.open(fmt.Sprint(name), os.O_CREATE|os.O_EXCL)
	if err != nil {
		return []step{created(name, 0)}, overlook(err, fs.ErrExist)
	}
	info, err := f.Stat()
	return []step{created(name, inode(info, err))}, errors.Join(err, f.Close())
}

func inode(info fs.FileInfo, err error) uint64 {
	if err != nil {
		return 0
	}
	return info.Sys().(*syscall.Stat_t).Ino
}

func overlook(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// readOnce makes one call, where an os.File would repeat a short read.
func readOnce(f file, buf []byte, off int) (int, error) {
	if f, ok := f.(*os.File); ok {
		n, err := syscall.Pread(int(f.Fd()), buf, int64(off))
		return max(n, 0), err
	}
	n, err := f.ReadAt(buf, int64(off))
	return n, overlook(err, io.EOF)
}
