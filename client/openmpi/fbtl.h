/*
 * fbtl/pfs moves OMPIO's pieces as lists.
 *
 * OMPIO shows an fbtl only the cycles of an MPI call, and not where the call begins and ends. It
 * also drops the errors of most cycles, or leaves the other ranks waiting after one. So the module
 * puts itself around the blocking calls of each file that it takes. A cycle then leaves its
 * error and its lock with the call.
 */
#ifndef PFS_OMPI_FBTL_H
#define PFS_OMPI_FBTL_H

#include "common.h"

#include <pfs.h>
#include <pthread.h>

typedef mca_io_base_module_2_0_0_t io_calls;

/* A worker moves the lists of one file's nonblocking calls, in order. */
struct worker {
	pthread_mutex_t mutex;
	/* changed is signalled when a list is added or done, and on stopping. */
	pthread_cond_t changed;
	pthread_t thread;
	bool started, stopping;
	/* The first list stays in the queue until it is done. */
	struct list *first, *last;
};

/* A file is the module of one open file. */
struct file {
	mca_fbtl_base_module_t module;
	ompio_file_t *fh;
	/* ompio has the calls as they were. */
	io_calls ompio;
	/* locking is held with the range lock, which a rank's threads would otherwise share. */
	pthread_mutex_t locking;
	struct worker worker;
	/* large_end is where the last large list ended, or INT64_MAX before the first. */
	_Atomic int64_t large_end;
	/* image holds an aggregator's domain. It is kept, since fresh memory is slow. */
	char *image;
};

static inline struct file *file_of(const ompio_file_t *fh)
{
	return (struct file *)fh->f_fbtl;
}

static inline struct file *find_file(MPI_File handle)
{
	return file_of(&((mca_common_ompio_data_t *)handle->f_io_selected_data)->ompio_fh);
}

/* A call is a blocking MPI call. */
struct call {
	struct file *file;
	/* bytes is what the rank moves, or 0 if each cycle may have a lock of its own. */
	size_t bytes;
	/* together is set if all ranks are in the call, and aggregators may move its lists. */
	bool together;
	bool locked;
	/* queued is set once the worker has been given one of its lists. */
	bool queued;
	/* error is the first errno of its lists. The later ones are not moved. */
	_Atomic int error;
};

/* Large pieces are worth a list from this many bytes on, if the mount's caches are of no use. */
enum { DIRECT_SIZE = 1 << 20 };

/* A list is the pieces of one cycle, or of an aggregator's domain. */
struct list {
	struct file *file;
	bool writes;
	/* direct keeps even large pieces out of the mount's caches. */
	bool direct;
	/* call is NULL for a nonblocking call. */
	struct call *call;
	size_t bytes;

	/* These are the outcome. */
	size_t moved;
	int error;

	/* These are for a list that the worker has been given. */
	struct worker *worker;
	struct list *next;
	_Atomic bool done;

	size_t count;
	struct pfs_segment segments[];
};

/* calls.c */

/* wrap_independent puts the module around a file's independent calls. */
void wrap_independent(io_calls *calls);

/* begin_call returns OMPIO's own calls. The caller makes one, and gives end_call its result. */
const io_calls *begin_call(struct call *call, MPI_File handle, int count, MPI_Datatype type);

/* end_call returns the call's error class. */
int end_call(struct call *call, int result);

/* current_call returns the call that this thread is in, if that is on this file. */
struct call *current_call(const struct file *file);

/* collective.c */

/* wrap_collective puts the module around a file's collective calls. */
void wrap_collective(io_calls *calls);

/* exchange.c */

/*
 * move_list_together is move_list for a call that is together. Ranks differ in their number of
 * cycles, so each must then call help_others, which returns once no rank has a list left.
 */
void move_list_together(struct list *list);
void help_others(struct call *call, bool writes);

/* list.c */

/* empty_list has room for count segments. It and the next two return NULL if memory is short. */
struct list *empty_list(struct file *file, bool writes, size_t count);

/* new_list copies f_io_array. */
struct list *new_list(struct file *file, bool writes);

/* cut_list returns a copy in which no piece is empty, or lies in more than one unit of the file. */
struct list *cut_list(const struct list *list);

/* unit_of returns the size of those units. They line up with stripes, and fit in a transfer. */
int64_t unit_of(const ompio_file_t *fh);

/* move_list reads or writes a list, and takes no lock. */
void move_list(struct list *list);

/* move_list_now is move_list, under a lock in atomic mode. */
void move_list_now(struct file *file, struct list *list);

/* unlock_range frees the lock that move_list_now has left with a call. It returns an errno. */
int unlock_range(struct file *file);

/* worker.c */

void worker_init(struct worker *worker);

/* worker_add queues a list, and returns false if there is no thread for it. */
bool worker_add(struct worker *worker, struct list *list);

/* worker_wait waits until a list is done, or all of them if that is NULL. */
void worker_wait(struct worker *worker, const struct list *list);

void worker_destroy(struct worker *worker);

#endif
