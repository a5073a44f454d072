/* The collective calls that block. OMPIO makes the others out of independent ones. */
#include "fbtl.h"

#include <fcntl.h>
#include <string.h>

/*
 * An I/O server reads and checks whole blocks of 4 KiB, once for each rank that has a piece there.
 * Down to this size of piece, that costs less than passing the data between ranks.
 */
enum { SMALL_PIECE = 1024 };

/*
 * aggregates reports whether a few ranks are to move the data of all. That pays only for small
 * pieces, and for writes of less than a stripe unit. In atomic mode it would mix the pieces of
 * calls that overlap. Collective.
 */
static bool aggregates(MPI_File handle, int count, MPI_Datatype type, bool writes)
{
	const ompio_file_t *fh = find_file(handle)->fh;
	if (fh->f_atomicity || strcmp(fh->f_fcoll_component->mca_component_name, "individual") == 0)
		return false;
	size_t large = writes ? OMPIO_MAX(fh->f_stripe_size, SMALL_PIECE) : SMALL_PIECE;
	/* f_cc_size is the mean length of a piece in the views of all ranks, even with no gaps. */
	bool scattered = fh->f_cc_size < large && !(fh->f_flags & OMPIO_CONTIGUOUS_FVIEW);
	return !agree(fh, !scattered && (size_t)count * type->super.size >= large);
}

/*
 * end_together is end_call for all ranks. A rank's data may have gone through any other, so each
 * learns of every error, and of the end of the file.
 */
static int end_together(struct call *call, int result)
{
	result = end_call(call, result);
	int shared[] = {result < 0 ? MPI_ERR_IO : result, call->met_end};
	MPI_Comm comm = call->file->fh->f_comm;
	int status = PMPI_Allreduce(MPI_IN_PLACE, shared, 2, MPI_INT, MPI_MAX, comm);
	call->met_end = shared[1];
	if (result != MPI_SUCCESS)
		return result;
	return status != MPI_SUCCESS ? status : shared[0];
}

/* Aggregators don't say how much lay before the end of the file, so such a read is made again. */
static int read_at_all(MPI_File handle, MPI_Offset at, void *buf, int count, MPI_Datatype type,
		       MPI_Status *status)
{
	struct call call;
	if (aggregates(handle, count, type, false)) {
		const io_calls *ompio = begin_call(&call, handle, 0, type);
		int result =
			ompio->io_module_file_read_at_all(handle, at, buf, count, type, status);
		result = end_together(&call, result);
		if (result != MPI_SUCCESS || !call.met_end)
			return result;
	}
	const io_calls *ompio = begin_call(&call, handle, count, type);
	return end_together(&call,
			    ompio->io_module_file_read_at(handle, at, buf, count, type, status));
}

static int read_all(MPI_File handle, void *buf, int count, MPI_Datatype type, MPI_Status *status)
{
	struct call call;
	if (aggregates(handle, count, type, false)) {
		const io_calls *ompio = begin_call(&call, handle, 0, type);
		MPI_Offset before = 0;
		ompio->io_module_file_get_position(handle, &before);
		int result = ompio->io_module_file_read_all(handle, buf, count, type, status);
		result = end_together(&call, result);
		if (result != MPI_SUCCESS || !call.met_end)
			return result;
		ompio->io_module_file_seek(handle, before, MPI_SEEK_SET);
	}
	const io_calls *ompio = begin_call(&call, handle, count, type);
	return end_together(&call, ompio->io_module_file_read(handle, buf, count, type, status));
}

static int write_at_all(MPI_File handle, MPI_Offset at, const void *buf, int count,
			MPI_Datatype type, MPI_Status *status)
{
	struct call call;
	bool together = aggregates(handle, count, type, true);
	const io_calls *ompio = begin_call(&call, handle, together ? 0 : count, type);
	mca_io_base_module_file_write_at_fn_t write =
		together ? ompio->io_module_file_write_at_all : ompio->io_module_file_write_at;
	return end_together(&call, write(handle, at, buf, count, type, status));
}

static int write_all(MPI_File handle, const void *buf, int count, MPI_Datatype type,
		     MPI_Status *status)
{
	struct call call;
	bool together = aggregates(handle, count, type, true);
	const io_calls *ompio = begin_call(&call, handle, together ? 0 : count, type);
	mca_io_base_module_file_write_fn_t write =
		together ? ompio->io_module_file_write_all : ompio->io_module_file_write;
	return end_together(&call, write(handle, buf, count, type, status));
}

/* The ranks of an ordered call don't overlap, and all are inside it meanwhile. So it is atomic. */
static int read_ordered(MPI_File handle, void *buf, int count, MPI_Datatype type,
			MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_call(&call, handle, 0, type);
	return end_together(&call,
			    ompio->io_module_file_read_ordered(handle, buf, count, type, status));
}

static int write_ordered(MPI_File handle, const void *buf, int count, MPI_Datatype type,
			 MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_call(&call, handle, 0, type);
	return end_together(&call,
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
