package backup

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A LogEnd is how far a log can be read.
type LogEnd struct {
	Position
	// Size is the bytes up to there. The rest of the file is a torn tail.
	Size int64
}

// FindEnd checks a log, and returns its end.
func FindEnd(log *io.SectionReader) (LogEnd, error) {
	r, err := openLog(log)
	for err == nil {
		_, err = r.next()
	}
	if errors.Is(err, io.EOF) {
		return r.end, nil
	}
	return LogEnd{}, err
}

type logReader struct {
	file *io.SectionReader
	from *bufio.Reader
	id   uint64
	end  LogEnd // of the last record that was read
	buf  []byte
}

func openLog(file *io.SectionReader) (*logReader, error) {
	r := &logReader{file: file, from: bufio.NewReaderSize(io.NewSectionReader(file, 0, file.Size()), int(min(file.Size(), 256<<10)))}
	header, err := r.take(int64(logHeaderSize))
	if err != nil {
		return nil, err
	}
	if header == nil || string(header[:len(logMagic)]) != logMagic || !sealed(header) {
		return nil, errors.New("the start of the log is damaged")
	}
	b := header[len(logMagic):]
	if format := order.Uint16(b); format != logFormat {
		return nil, fmt.Errorf("the log has format %d, and this program knows only format %d", format, logFormat)
	}
	r.id, r.end = order.Uint64(b[2:]), LogEnd{positionAt(b[10:]), int64(logHeaderSize)}
	return r, nil
}

// take returns the next n bytes, which are valid until the next call, or nil if the file has fewer.
func (r *logReader) take(n int64) ([]byte, error) {
	if n > r.file.Size()-r.end.Size {
		return nil, nil
	}
	r.buf = slices.Grow(r.buf[:0], int(n))[:n]
	_, err := io.ReadFull(r.from, r.buf)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, nil
	}
	return r.buf, err
}

// next returns the changes of the next record, or io.EOF at the log's end.
func (r *logReader) next() ([]byte, error) {
	header, err := r.take(int64(recordHeaderSize))
	if err != nil {
		return nil, err
	} else if header == nil {
		return nil, io.EOF
	}
	span, length, ok := parseSpan(header)
	if !ok || span.From != r.end.Position || span.To.Number <= span.From.Number {
		return nil, r.judgeTail()
	}
	body, err := r.take(length + sumSize)
	if err != nil {
		return nil, err
	} else if body == nil || !sealed(body) {
		return nil, r.judgeTail()
	}
	r.end = LogEnd{span.To, r.end.Size + int64(recordHeaderSize+len(body))}
	return body[:length], nil
}

// judgeTail returns io.EOF if what can't be read may never have been synced.
func (r *logReader) judgeTail() error {
	const step = 256 << 10
	window := make([]byte, min(int64(step+recordHeaderSize), r.file.Size()))
	for offset := r.end.Size; offset < r.file.Size(); offset += step {
		n, err := r.file.ReadAt(window, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		for rest := window[:n]; ; rest = rest[1:] {
			at := bytes.Index(rest, []byte(recordMagic))
			if rest = rest[max(at, 0):]; at < 0 || len(rest) < recordHeaderSize {
				break
			}
			if span, _, ok := parseSpan(rest[:recordHeaderSize]); ok && span.Synced > r.end.Number {
				return &LogDamage{r.end}
			}
		}
	}
	return io.EOF
}

// A LogDamage is the error for a log that is whole only up to some point.
type LogDamage struct{ Whole LogEnd }

func (e *LogDamage) Error() string {
	return fmt.Sprintf("the log is damaged after its first %d bytes", e.Whole.Size)
}
