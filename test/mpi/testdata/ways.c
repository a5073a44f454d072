/* Every way to read or write through a view, behind one signature. */
#include "job.h"

const char *const way_names[WAYS] = {
	"at_all", "all", "at", "next", "nonblocking at", "nonblocking next", "nonblocking at_all",
	"nonblocking all", "split at_all", "split all",
};

int write_by(enum way way, MPI_File file, MPI_Offset at, void *buf, int count, MPI_Status *status)
{
	MPI_Request request = MPI_REQUEST_NULL;
	MPI_File_seek(file, at, MPI_SEEK_SET);
	switch (way) {
	case AT:
		return MPI_File_write_at(file, at, buf, count, MPI_BYTE, status);
	case NEXT:
		return MPI_File_write(file, buf, count, MPI_BYTE, status);
	case AT_ALL:
		return MPI_File_write_at_all(file, at, buf, count, MPI_BYTE, status);
	case ALL:
		return MPI_File_write_all(file, buf, count, MPI_BYTE, status);
	case SPLIT_AT:
		MPI_File_write_at_all_begin(file, at, buf, count, MPI_BYTE);
		return MPI_File_write_at_all_end(file, buf, status);
	case SPLIT:
		MPI_File_write_all_begin(file, buf, count, MPI_BYTE);
		return MPI_File_write_all_end(file, buf, status);
	case I_AT:
		MPI_File_iwrite_at(file, at, buf, count, MPI_BYTE, &request);
		break;
	case I_NEXT:
		MPI_File_iwrite(file, buf, count, MPI_BYTE, &request);
		break;
	case I_AT_ALL:
		MPI_File_iwrite_at_all(file, at, buf, count, MPI_BYTE, &request);
		break;
	default:
		MPI_File_iwrite_all(file, buf, count, MPI_BYTE, &request);
	}
	return MPI_Wait(&request, status);
}

int read_by(enum way way, MPI_File file, MPI_Offset at, void *buf, int count, MPI_Status *status)
{
	MPI_Request request = MPI_REQUEST_NULL;
	MPI_File_seek(file, at, MPI_SEEK_SET);
	switch (way) {
	case AT:
		return MPI_File_read_at(file, at, buf, count, MPI_BYTE, status);
	case NEXT:
		return MPI_File_read(file, buf, count, MPI_BYTE, status);
	case AT_ALL:
		return MPI_File_read_at_all(file, at, buf, count, MPI_BYTE, status);
	case ALL:
		return MPI_File_read_all(file, buf, count, MPI_BYTE, status);
	case SPLIT_AT:
		MPI_File_read_at_all_begin(file, at, buf, count, MPI_BYTE);
		return MPI_File_read_at_all_end(file, buf, status);
	case SPLIT:
		MPI_File_read_all_begin(file, buf, count, MPI_BYTE);
		return MPI_File_read_all_end(file, buf, status);
	case I_AT:
		MPI_File_iread_at(file, at, buf, count, MPI_BYTE, &request);
		break;
	case I_NEXT:
		MPI_File_iread(file, buf, count, MPI_BYTE, &request);
		break;
	case I_AT_ALL:
		MPI_File_iread_at_all(file, at, buf, count, MPI_BYTE, &request);
		break;
	default:
		MPI_File_iread_all(file, buf, count, MPI_BYTE, &request);
	}
	return MPI_Wait(&request, status);
}
