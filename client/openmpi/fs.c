/* fs/pfs opens, sizes, syncs and deletes the files of a pfs mount for OMPIO. */
#include "hints.h"

#include "opal/util/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* class_of gives the error class of a system call that has just returned. */
static int class_of(long result)
{
	return result < 0 ? error_class(errno) : MPI_SUCCESS;
}

static int access_flags(int amode)
{
	if (amode & MPI_MODE_RDONLY)
		return O_CLOEXEC | O_RDONLY;
	return O_CLOEXEC | (amode & MPI_MODE_WRONLY ? O_WRONLY : O_RDWR);
}

/* open_first is the open of the one rank that may create the file. */
static int open_first(ompio_file_t *fh, const char *name, int amode)
{
	int flags = access_flags(amode);
	bool creates = false;
	if (amode & MPI_MODE_CREATE) {
		flags |= O_CREAT | (amode & MPI_MODE_EXCL ? O_EXCL : 0);
		creates = access(name, F_OK) != 0;
	}
	fh->fd = open(name, flags, 0666);
	if (fh->fd < 0)
		return error_class(errno);
	if (creates)
		apply_hints(fh);
	return MPI_SUCCESS;
}

static int file_open(ompi_communicator_t *comm, const char *name, int amode, opal_info_t *info,
		     ompio_file_t *fh)
{
	(void)comm;
	(void)info;
	fh->fd = -1;
	int class = agree(fh, fh->f_rank == OMPIO_ROOT ? open_first(fh, name, amode) : MPI_SUCCESS);
	if (class != MPI_SUCCESS)
		return class;
	if (fh->f_rank != OMPIO_ROOT) {
		fh->fd = open(name, access_flags(amode));
		class = class_of(fh->fd);
	}
	class = agree(fh, class);
	if (class == MPI_SUCCESS)
		report_layout(fh);
	return class;
}

static int file_close(ompio_file_t *fh)
{
	int class = fh->fd < 0 ? MPI_SUCCESS : class_of(close(fh->fd));
	/* MPI_File_close drops what this returns, and buffered data may be lost. */
	if (class != MPI_SUCCESS)
		opal_output(0, "fs/pfs: closing %s: %s", fh->f_filename, strerror(errno));
	fh->fd = -1;
	/* Once any rank returns, no rank has the file open. */
	return agree(fh, class);
}

static int file_delete(char *name, opal_info_t *info)
{
	(void)info;
	return class_of(unlink(without_prefix(name)));
}

/* The size changes once, after every rank's earlier writes and before its later ones. */
static int file_set_size(ompio_file_t *fh, OMPI_MPI_OFFSET_TYPE size)
{
	int class = PMPI_Barrier(fh->f_comm);
	if (class == MPI_SUCCESS && fh->f_rank == OMPIO_ROOT)
		class = class_of(ftruncate(fh->fd, size));
	return agree(fh, class);
}

static int file_get_size(ompio_file_t *fh, OMPI_MPI_OFFSET_TYPE *size)
{
	/* SEEK_END can lag while another rank of this node writes. */
	struct stat status = {0};
	int class = class_of(fstat(fh->fd, &status));
	*size = status.st_size;
	return class;
}

static int file_sync(ompio_file_t *fh)
{
	return agree(fh, class_of(fsync(fh->fd)));
}

/*
 * OMPIO knows no prefixes. It derives the names of its scratch files from the name, and deletes on
 * close by the full name, so the prefix is cut out of both.
 */
static int module_init(ompio_file_t *fh)
{
	const char *name = without_prefix(fh->f_filename);
	if (fh->f_comm == MPI_COMM_NULL || name == fh->f_filename)
		return OMPI_SUCCESS;
#if HAS_FULL_NAME
	size_t folder = name[0] == '/' ? 0 : strlen(fh->f_fullfilename) - strlen(fh->f_filename);
	char *full = NULL;
	if (asprintf(&full, "%.*s%s", (int)folder, fh->f_fullfilename, name) < 0)
		return OMPI_ERR_OUT_OF_RESOURCE;
	free(fh->f_fullfilename);
	fh->f_fullfilename = full;
#endif
	memmove(fh->f_fh->f_filename, name, strlen(name) + 1);
	return OMPI_SUCCESS;
}

static mca_fs_base_module_t module = {
	.fs_module_init = module_init,
	.fs_file_open = file_open,
	.fs_file_close = file_close,
	.fs_file_delete = file_delete,
	.fs_file_set_size = file_set_size,
	.fs_file_get_size = file_get_size,
	.fs_file_sync = file_sync,
};

static mca_fs_base_module_t *file_query(ompio_file_t *fh, int *priority)
{
	*priority = PRIORITY;
	return all_on_pfs(fh) ? &module : NULL;
}

EXPORTED mca_fs_base_component_t mca_fs_pfs_component = {
	.fsm_version = {
		MCA_FS_BASE_VERSION_2_0_0,
		.mca_component_name = "pfs",
		MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
				      OMPI_RELEASE_VERSION),
	},
	.fsm_init_query = check_version,
	.fsm_file_query = file_query,
};
