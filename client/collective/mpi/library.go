//go:build mpi

package mpi

/*
#cgo pkg-config: mpi
#include <mpi.h>

// Handles are macros, of a type that each library chooses.
static int world(void) { return MPI_Comm_c2f(MPI_COMM_WORLD); }
static int is_null(MPI_Comm c) { return c == MPI_COMM_NULL || c == (MPI_Comm)0; }
static MPI_Comm from_handle(int handle) { return MPI_Comm_f2c(handle); }
static int return_errors(MPI_Comm c) { return MPI_Comm_set_errhandler(c, MPI_ERRORS_RETURN); }

static int start_send(void *p, int n, int to, int tag, MPI_Comm c, MPI_Request *r) {
	return MPI_Isend(p, n, MPI_BYTE, to, tag, c, r);
}
static int start_receive(void *p, int n, int from, int tag, MPI_Comm c, MPI_Request *r) {
	return MPI_Irecv(p, n, MPI_BYTE, from, tag, c, r);
}
static int finished(MPI_Request *r, int *done) { return MPI_Test(r, done, MPI_STATUS_IGNORE); }

static int probe(MPI_Comm c, int *found, int *from, int *tag, int *n) {
	MPI_Status s;
	int code = MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, c, found, &s);
	if (code != MPI_SUCCESS || !*found) return code;
	*from = s.MPI_SOURCE;
	*tag = s.MPI_TAG;
	return MPI_Get_count(&s, MPI_BYTE, n);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"sync"
	"unsafe"
)

// library is held during every call to MPI, as MPI_THREAD_SERIALIZED demands.
var library sync.Mutex

func check(function string, code C.int) error {
	if code == C.MPI_SUCCESS {
		return nil
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var n C.int
	C.MPI_Error_string(code, &text[0], &n)
	return fmt.Errorf("%s: %s", function, C.GoStringN(&text[0], n))
}

var errFinalized = errors.New("MPI has been finalized and can't start again; do all the work within one mpi.Run")

// initialize starts MPI, unless it runs already, and reports whether it did.
func initialize() (started bool, err error) {
	library.Lock()
	defer library.Unlock()
	var initialized, provided C.int
	if C.MPI_Initialized(&initialized); initialized != 0 {
		return false, usable()
	}
	err = check("MPI_Init_thread", C.MPI_Init_thread(nil, nil, C.MPI_THREAD_SERIALIZED, &provided))
	return err == nil, err
}

// finalize must run on the thread that initialize ran on.
func finalize() error {
	library.Lock()
	defer library.Unlock()
	return check("MPI_Finalize", C.MPI_Finalize())
}

// usable returns the reason why goroutines can't call MPI, if there is one.
func usable() error {
	var initialized, finalized, level C.int
	if C.MPI_Initialized(&initialized); initialized == 0 {
		return errors.New("MPI is not initialized; call MPI_Init_thread first, or use mpi.Run")
	}
	if C.MPI_Finalized(&finalized); finalized != 0 {
		return errFinalized
	}
	if C.MPI_Query_thread(&level); level < C.MPI_THREAD_SERIALIZED {
		return errors.New("MPI is limited to one thread; initialize it with MPI_THREAD_SERIALIZED or above")
	}
	return nil
}

func worldHandle() int {
	library.Lock()
	defer library.Unlock()
	return int(C.world())
}

// A channel is a private copy of an MPI communicator, so that its messages never
// mix with the program's own.
type channel struct {
	comm       C.MPI_Comm
	rank, size int
}

func duplicate(handle int) (*channel, error) {
	library.Lock()
	defer library.Unlock()
	if err := usable(); err != nil {
		return nil, err
	}
	parent := C.from_handle(C.int(handle))
	if int(C.int(handle)) != handle || C.is_null(parent) != 0 {
		return nil, fmt.Errorf("%w: %d is not a communicator's handle; use MPI_Comm_c2f", fs.ErrInvalid, handle)
	}
	var inter, rank, size C.int
	if C.MPI_Comm_test_inter(parent, &inter); inter != 0 {
		return nil, fmt.Errorf("%w: an intercommunicator; merge it with MPI_Intercomm_merge", fs.ErrInvalid)
	}
	var comm C.MPI_Comm
	if err := check("MPI_Comm_dup", C.MPI_Comm_dup(parent, &comm)); err != nil {
		return nil, err
	}
	C.MPI_Comm_rank(comm, &rank)
	C.MPI_Comm_size(comm, &size)
	return &channel{comm, int(rank), int(size)}, check("MPI_Comm_set_errhandler", C.return_errors(comm))
}

func (c *channel) free() error {
	library.Lock()
	defer library.Unlock()
	return check("MPI_Comm_free", C.MPI_Comm_free(&c.comm))
}

// A transfer is a message on its way out or in. MPI uses its bytes between calls,
// so they are pinned until it is done.
type transfer struct {
	peer, tag int
	bytes     []byte
	request   C.MPI_Request
	pin       runtime.Pinner
}

// pinned keeps unfinished transfers from the garbage collector, even those that an
// error of MPI's leaves behind. It is guarded by library.
var pinned = map[*transfer]bool{}

func newTransfer(peer, tag int, bytes []byte) (*transfer, unsafe.Pointer) {
	t := &transfer{peer: peer, tag: tag, bytes: bytes}
	pinned[t] = true
	if len(bytes) == 0 {
		return t, nil
	}
	t.pin.Pin(&bytes[0])
	return t, unsafe.Pointer(&bytes[0])
}

// send starts to send a message that is shorter than 2 GiB.
func (c *channel) send(to, tag int, message []byte) (*transfer, error) {
	library.Lock()
	defer library.Unlock()
	t, p := newTransfer(to, tag, message)
	return t, check("MPI_Isend", C.start_send(p, C.int(len(message)), C.int(to), C.int(tag), c.comm, &t.request))
}

// receive starts to receive the next message, or returns nil if none is waiting.
// Those of one sender come in the order sent.
func (c *channel) receive() (*transfer, error) {
	library.Lock()
	defer library.Unlock()
	var found, from, tag, n C.int
	if err := check("MPI_Iprobe", C.probe(c.comm, &found, &from, &tag, &n)); err != nil || found == 0 {
		return nil, err
	}
	t, p := newTransfer(int(from), int(tag), make([]byte, n))
	return t, check("MPI_Irecv", C.start_receive(p, n, from, tag, c.comm, &t.request))
}

// done reports whether the transfer has finished. Asking is what moves it along.
func (t *transfer) done() (bool, error) {
	library.Lock()
	defer library.Unlock()
	var done C.int
	if err := check("MPI_Test", C.finished(&t.request, &done)); err != nil || done == 0 {
		return false, err
	}
	t.pin.Unpin()
	delete(pinned, t)
	return true, nil
}
