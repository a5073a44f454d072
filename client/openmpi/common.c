/* Errors and hints, for both components. */
#include "common.h"

#include <errno.h>
#include <stdio.h>

int error_class(int error)
{
	switch (error) {
	case 0:
		return MPI_SUCCESS;
	case EACCES:
	case EPERM:
	case EBADF:
		return MPI_ERR_ACCESS;
	case EROFS:
		return MPI_ERR_READ_ONLY;
	case ENOENT:
		return MPI_ERR_NO_SUCH_FILE;
	case EEXIST:
		return MPI_ERR_FILE_EXISTS;
	case EISDIR:
	case ELOOP:
	case ENAMETOOLONG:
	case ENOTDIR:
		return MPI_ERR_BAD_FILE;
	case EBUSY:
	case ETXTBSY:
		return MPI_ERR_FILE_IN_USE;
	case ENOSPC:
		return MPI_ERR_NO_SPACE;
	case EDQUOT:
		return MPI_ERR_QUOTA;
	case ENOMEM:
		return MPI_ERR_NO_MEM;
	default:
		return MPI_ERR_IO;
	}
}

int agree(const ompio_file_t *fh, int value)
{
	int status = PMPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, fh->f_comm);
	return status == MPI_SUCCESS ? value : status;
}

bool get_hint(const ompio_file_t *fh, const char *key, char value[MPI_MAX_INFO_VAL + 1])
{
	int found = 0;
#if OMPI_MAJOR_VERSION >= 5
	opal_cstring_t *text = NULL;
	opal_info_get(fh->f_info, key, &text, &found);
	if (found) {
		(void)snprintf(value, MPI_MAX_INFO_VAL + 1, "%s", text->string);
		OBJ_RELEASE(text);
	}
#else
	opal_info_get(fh->f_info, key, MPI_MAX_INFO_VAL, value, &found);
#endif
	return found;
}

void report(const ompio_file_t *fh, const char *key, const char *value)
{
	opal_info_set(fh->f_info, key, value);
}
