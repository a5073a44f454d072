/*
 * The collective calls that block, which get their lists from OMPIO's independent calls. OMPIO
 * makes the others out of independent ones too.
 */
#include "fbtl.h"

#include <fcntl.h>
#include <string.h>

/* In atomic mode, aggregators would mix the pieces of calls that overlap. */
static const io_calls *begin_all(struct call *call, MPI_File handle, int count, MPI_Datatype type)
{
	const io_calls *ompio = begin_call(call, handle, count, type);
	const ompio_file_t *fh = call->file->fh;
	/* OMPIO chooses this one for two ranks, and for the hint collective_buffering=false. */
	bool individual = strcmp(fh->f_fcoll_component->mca_component_name, "individual") == 0;
	call->together = !fh->f_atomicity && !individual;
	return ompio;
}

/* end_all is end_call for all ranks. Data may have gone through any, so all learn of an error. */
static int end_all(struct call *call, bool writes, int result)
{
	if (call->together)
		help_others(call, writes);
	result = end_call(call, result);
	int worst = agree(call->file->fh, result < 0 ? MPI_ERR_IO : result);
	return result != MPI_SUCCESS ? result : worst;
}

static int read_at_all(MPI_File handle, MPI_Offset at, void *buf, int count, MPI_Datatype type,
		       MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_all(&call, handle, count, type);
	return end_all(&call, false,
		       ompio->io_module_file_read_at(handle, at, buf, count, type, status));
}

static int read_all(MPI_File handle, void *buf, int count, MPI_Datatype type, MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_all(&call, handle, count, type);
	return end_all(&call, false, ompio->io_module_file_read(handle, buf, count, type, status));
}

static int write_at_all(MPI_File handle, MPI_Offset at, const void *buf, int count,
			MPI_Datatype type, MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_all(&call, handle, count, type);
	return end_all(&call, true,
		       ompio->io_module_file_write_at(handle, at, buf, count, type, status));
}

static int write_all(MPI_File handle, const void *buf, int count, MPI_Datatype type,
		     MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_all(&call, handle, count, type);
	return end_all(&call, true, ompio->io_module_file_write(handle, buf, count, type, status));
}

/* The ranks of an ordered call don't overlap, and all are inside it meanwhile. So it is atomic. */
static int read_ordered(MPI_File handle, void *buf, int count, MPI_Datatype type,
			MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_call(&call, handle, 0, type);
	return end_all(&call, false,
		       ompio->io_module_file_read_ordered(handle, buf, count, type, status));
}

static int write_ordered(MPI_File handle, const void *buf, int count, MPI_Datatype type,
			 MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_call(&call, handle, 0, type);
	return end_all(&call, true,
		       ompio->io_module_file_write_ordered(handle, buf, count, type, status));
}

/* OMPIO would read the file and write it back, one buffer further on. */
static int preallocate(MPI_File handle, MPI_Offset size)
{
	const ompio_file_t *fh = find_file(handle)->fh;
	int class = size < 0 ? MPI_ERR_ARG : MPI_SUCCESS;
	if (size > 0 && fh->f_rank == OMPIO_ROOT)
		class = error_class(posix_fallocate(fh->fd, 0, size));
	return agree(fh, class);
}

/* A request that the program has forgotten must not meet the descriptor's next file. */
static int close_file(MPI_File handle)
{
	struct file *file = find_file(handle);
	worker_wait(&file->worker, NULL);
	return file->ompio.io_module_file_close(handle);
}

void wrap_collective(io_calls *calls)
{
	calls->io_module_file_read_all = read_all;
	calls->io_module_file_write_all = write_all;
	calls->io_module_file_read_at_all = read_at_all;
	calls->io_module_file_write_at_all = write_at_all;
	calls->io_module_file_read_ordered = read_ordered;
	calls->io_module_file_write_ordered = write_ordered;
	calls->io_module_file_preallocate = preallocate;
	calls->io_module_file_close = close_file;
}
