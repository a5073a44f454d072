package postgres

import (
	"bufio"
	"cmp"
	"container/heap"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// oldValues keeps the first value that it is given for each key, and hands them out in key order.
// A nil value stands for a key that did not exist. Whenever those in memory pass the limit, they
// go to an unnamed temporary file as one sorted run, and take merges the runs.
type oldValues struct {
	limit int

	// queue has the values in memory, and the next one of each run.
	queue    oldQueue
	inMemory map[string]bool
	bytes    int

	file *os.File
	runs int
	// failure is what made it lose values. It keeps no more after that.
	failure error
}

// An oldValue is stored by package gob, which does not tell nil from empty.
type oldValue struct {
	Key    string
	Value  []byte
	Exists bool
	// Run counts the runs before its own. Of two values of a key, that of the earlier run is older.
	Run int
	// rest reads those after it in its run. It is nil until the value is in a run.
	rest *gob.Decoder
}

func (v *oldValue) weight() int {
	const overhead = 128
	return len(v.Key) + len(v.Value) + overhead
}

func (v *oldValue) compare(other *oldValue) int {
	return cmp.Or(strings.Compare(v.Key, other.Key), v.Run-other.Run)
}

// wants is false if add would ignore the key.
func (o *oldValues) wants(key string) bool { return o.failure == nil && !o.inMemory[key] }

func (o *oldValues) add(key string, value []byte) {
	if !o.wants(key) {
		return
	}
	if o.inMemory == nil {
		o.inMemory = map[string]bool{}
	}
	v := &oldValue{Key: key, Value: value, Exists: value != nil, Run: o.runs}
	heap.Push(&o.queue, v)
	o.inMemory[key] = true
	if o.bytes += v.weight(); o.bytes > o.limit {
		o.fail(o.spill())
	}
}

// spill moves the values that are in memory to a new run.
func (o *oldValues) spill() (err error) {
	if o.file == nil {
		if o.file, err = os.CreateTemp("", "pfs-scan-"); err != nil {
			return err
		}
		if err := os.Remove(o.file.Name()); err != nil {
			return err
		}
	}
	start, err := o.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	// A sorted list is a heap, and so is what is left of it.
	slices.SortFunc(o.queue, (*oldValue).compare)
	out := bufio.NewWriterSize(o.file, 64<<10)
	encoder := gob.NewEncoder(out)
	for _, v := range o.queue {
		if v.rest != nil {
			continue
		}
		if err := encoder.Encode(v); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := o.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	o.queue = slices.DeleteFunc(o.queue, func(v *oldValue) bool { return v.rest == nil })
	o.inMemory, o.bytes, o.runs = nil, 0, o.runs+1
	return o.advance(gob.NewDecoder(io.NewSectionReader(o.file, start, end-start)))
}

// advance queues the next value of a run, if it has one.
func (o *oldValues) advance(run *gob.Decoder) error {
	v := &oldValue{rest: run}
	err := run.Decode(v)
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		heap.Push(&o.queue, v)
	}
	return err
}

// take removes the lowest key, if that is below a bound, and returns it with its oldest value.
func (o *oldValues) take(below string) (_ record, found bool, _ error) {
	if len(o.queue) == 0 || o.queue[0].Key >= below {
		return record{}, false, o.failure
	}
	oldest := o.queue[0]
	for len(o.queue) > 0 && o.queue[0].Key == oldest.Key {
		if v := heap.Pop(&o.queue).(*oldValue); v.rest != nil {
			o.fail(o.advance(v.rest))
		} else {
			delete(o.inMemory, v.Key)
			o.bytes -= v.weight()
		}
	}
	if oldest.Exists && oldest.Value == nil {
		oldest.Value = []byte{}
	}
	return record{oldest.Key, oldest.Value}, true, o.failure
}

func (o *oldValues) fail(err error) {
	if err != nil {
		o.failure = fmt.Errorf("cannot keep the records that changed meanwhile: %w; give the metadata server room in $TMPDIR", err)
		o.close()
	}
}

// close gives back the memory and the file.
func (o *oldValues) close() {
	if o.file != nil {
		o.file.Close()
	}
	o.queue, o.inMemory, o.file = nil, nil, nil
}

// An oldQueue is a [heap.Interface] with the lowest key on top.
type oldQueue []*oldValue

func (q oldQueue) Len() int           { return len(q) }
func (q oldQueue) Less(i, j int) bool { return q[i].compare(q[j]) < 0 }
func (q oldQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *oldQueue) Push(v any)        { *q = append(*q, v.(*oldValue)) }

func (q *oldQueue) Pop() any {
	last := len(*q) - 1
	v := (*q)[last]
	*q = slices.Delete(*q, last, last+1)
	return v
}
