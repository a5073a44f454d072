/* Where a blocking call begins and ends, and the independent ones. fbtl.h says why. */
#include "fbtl.h"

static _Thread_local struct call *current;

struct call *current_call(const struct file *file)
{
	return current && current->file == file ? current : NULL;
}

const io_calls *begin_call(struct call *call, MPI_File handle, int count, MPI_Datatype type)
{
	*call = (struct call){.file = find_file(handle), .bytes = (size_t)count * type->super.size};
	current = call;
	return &call->file->ompio;
}

int end_call(struct call *call, int result)
{
	current = NULL;
	/* When OMPIO gives up on a call, it does not wait for its cycles. */
	if (call->queued)
		worker_wait(&call->file->worker, NULL);
	int error = call->locked ? unlock_range(call->file) : 0;
	if (call->error != 0)
		error = call->error;
	return error != 0 ? error_class(error) : result;
}

static int read_next(MPI_File handle, void *buf, int count, MPI_Datatype type, MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_call(&call, handle, count, type);
	return end_call(&call, ompio->io_module_file_read(handle, buf, count, type, status));
}

static int write_next(MPI_File handle, const void *buf, int count, MPI_Datatype type,
		      MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_call(&call, handle, count, type);
	return end_call(&call, ompio->io_module_file_write(handle, buf, count, type, status));
}

static int read_at(MPI_File handle, MPI_Offset at, void *buf, int count, MPI_Datatype type,
		   MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_call(&call, handle, count, type);
	return end_call(&call, ompio->io_module_file_read_at(handle, at, buf, count, type, status));
}

static int write_at(MPI_File handle, MPI_Offset at, const void *buf, int count, MPI_Datatype type,
		    MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_call(&call, handle, count, type);
	return end_call(&call,
			ompio->io_module_file_write_at(handle, at, buf, count, type, status));
}

static int read_shared(MPI_File handle, void *buf, int count, MPI_Datatype type, MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_call(&call, handle, count, type);
	return end_call(&call, ompio->io_module_file_read_shared(handle, buf, count, type, status));
}

static int write_shared(MPI_File handle, const void *buf, int count, MPI_Datatype type,
			MPI_Status *status)
{
	struct call call;
	const io_calls *ompio = begin_call(&call, handle, count, type);
	return end_call(&call,
			ompio->io_module_file_write_shared(handle, buf, count, type, status));
}

void wrap_independent(io_calls *calls)
{
	calls->io_module_file_read = read_next;
	calls->io_module_file_write = write_next;
	calls->io_module_file_read_at = read_at;
	calls->io_module_file_write_at = write_at;
	calls->io_module_file_read_shared = read_shared;
	calls->io_module_file_write_shared = write_shared;
}
