package backup

import (
	"bufio"
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/pfs/pfs/internal/wire/tables"
)

// blockSize is about the bytes of a backup for which an Image remembers one key.
const blockSize = 8 << 10

// An Image is the store as a backup and its log describe it. It holds one key of the
// backup in several KiB and the keys of the log in memory, and reads the rest when
// asked. It is not safe for concurrent use.
type Image struct {
	file   *io.SectionReader
	blocks []block
	link   *Link // nil if no log was made for the backup
	// cursors has, for each table, the reader of the last Get.
	cursors map[byte]*cursor

	log     *io.SectionReader // nil unless it has been replayed
	changes map[string]extent
	changed []string // the keys of changes, in order
	at      Position
	torn    int64
}

type block struct {
	first string
	place
}

// Load checks a whole backup, which must stay open while the image is used.
func Load(file *io.SectionReader) (*Image, error) {
	im := &Image{file: file, cursors: map[byte]*cursor{}}
	r := im.readerAt(place{}, int(min(file.Size(), 1<<20)))
	if err := r.header(); err != nil {
		return nil, err
	}
	var last []byte
	for {
		at := r.place
		key, value, err := r.record()
		switch {
		case err != nil:
			return nil, err
		case len(key) == 0:
			return im, r.end()
		case bytes.Compare(key, last) <= 0:
			return nil, errDamaged
		case string(key) == linkKey && len(value) == linkSize:
			im.link = &Link{order.Uint64(value), positionAt(value[8:])}
			im.at = im.link.At
		}
		if len(im.blocks) == 0 || at.offset-im.blocks[len(im.blocks)-1].offset >= blockSize {
			im.blocks = append(im.blocks, block{string(key), at})
		}
		last = append(last[:0], key...)
	}
}

func (im *Image) readerAt(at place, buffer int) *reader {
	return &reader{from: bufio.NewReaderSize(io.NewSectionReader(im.file, at.offset, im.file.Size()-at.offset), buffer), place: at}
}

// HasLog reports whether a log was begun for the backup.
func (im *Image) HasLog() bool { return im.link != nil }

// Replay applies the backup's log, which must stay open while the image is used.
// After an error the image is as before.
func (im *Image) Replay(log *io.SectionReader) error {
	r, err := openLog(log)
	if err != nil {
		return err
	}
	if im.link == nil || r.id != im.link.Log || r.end.Number > im.link.At.Number {
		return errors.New("the log belongs to another backup")
	}
	changes, at := map[string]extent{}, im.link.At
	for {
		before := r.end
		record, err := r.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if r.end.Number <= im.link.At.Number {
			continue
		}
		if !parseChanges(record, before.Size+int64(recordHeaderSize), func(key []byte, value extent) { changes[string(key)] = value }) {
			return &LogDamage{before}
		}
		at = r.end.Position
	}
	im.log, im.changes, im.changed, im.at, im.torn = log, changes, slices.Sorted(maps.Keys(changes)), at, log.Size()-r.end.Size
	return nil
}

// Replayed reports whether the image includes a log.
func (im *Image) Replayed() bool { return im.log != nil }

// Torn returns the bytes at the end of the log that were left out as incomplete.
func (im *Image) Torn() int64 { return im.torn }

// Time returns when the last change was made. Only a backup that has a log knows that.
func (im *Image) Time() (t time.Time, known bool) { return time.Unix(0, im.at.Time), im.link != nil }

// Get returns a key's value, or nil. The value is valid until the next Get in its table.
func (im *Image) Get(key string) ([]byte, error) {
	if value, ok := im.changes[key]; ok {
		return im.logged(value)
	}
	// Files that are listed together were mostly made together, so their records are close.
	c := im.cursors[key[0]]
	if c == nil {
		c = &cursor{im: im}
		im.cursors[key[0]] = c
	}
	if err := c.seek(key); err != nil || string(c.key) != key {
		return nil, err
	}
	return c.value, nil
}

// Scan visits the keys from from up to, not including, to. A value is valid only
// during its visit, which may use the image.
func (im *Image) Scan(from, to string, visit func(key string, value []byte) error) error {
	to = min(to, tables.End)
	first, _ := slices.BinarySearch(im.changed, from)
	c, changed := &cursor{im: im}, im.changed[first:]
	err := c.seek(from)
	for err == nil {
		key := to
		if len(c.key) > 0 {
			key = min(key, string(c.key))
		}
		if len(changed) > 0 && changed[0] <= key && changed[0] < to {
			replaces := changed[0] == key
			err, changed = im.visitLogged(changed[0], visit), changed[1:]
			if !replaces {
				continue
			}
		} else if key == to {
			break
		} else {
			err = visit(key, c.value)
		}
		if err == nil {
			err = c.next()
		}
	}
	return err
}

func (im *Image) visitLogged(key string, visit func(string, []byte) error) error {
	value, err := im.logged(im.changes[key])
	if value == nil {
		return err
	}
	return visit(key, value)
}

func (im *Image) logged(e extent) ([]byte, error) {
	if e == (extent{}) {
		return nil, nil
	}
	value := make([]byte, e.length)
	if _, err := im.log.ReadAt(value, e.offset); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if crc32.Checksum(value, castagnoli) != e.sum {
		return nil, errors.New("the log has changed while it was being read")
	}
	return value, nil
}

// A cursor is at one record of the backup. Past the last its key is empty.
type cursor struct {
	im         *Image
	r          *reader
	key, value []byte
}

// seek moves to the first record at or after a key.
func (c *cursor) seek(key string) (err error) {
	blocks := c.im.blocks
	if len(blocks) == 0 {
		return nil
	}
	start := blocks[max(sort.Search(len(blocks), func(i int) bool { return blocks[i].first > key })-1, 0)]
	if len(c.key) == 0 || string(c.key) > key || c.r.offset <= start.offset {
		if c.r == nil {
			c.r = c.im.readerAt(start.place, blockSize)
		} else {
			c.r.place = start.place
			c.r.from.Reset(io.NewSectionReader(c.im.file, start.offset, c.im.file.Size()-start.offset))
		}
		err = c.next()
	}
	for err == nil && len(c.key) > 0 && string(c.key) < key {
		err = c.next()
	}
	return err
}

func (c *cursor) next() (err error) {
	c.key, c.value, err = c.r.record()
	return err
}
