/* Open modes, sizes, the shared file pointer and deleting. */
#include "job.h"

#include <sys/stat.h>

static int open_class(const char *name, int amode)
{
	MPI_File file;
	return class_of(MPI_File_open(MPI_COMM_WORLD, name, amode, MPI_INFO_NULL, &file));
}

static MPI_Offset size_of(MPI_File file)
{
	MPI_Offset size;
	MPI_File_get_size(file, &size);
	return size;
}

static void modes(void)
{
	context = "modes";
	EXPECT(open_class("file", MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
	EXPECT(open_class(".", MPI_MODE_RDWR), MPI_ERR_BAD_FILE);
	umask(027);
	MPI_File file =
		open_file("file", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY, MPI_INFO_NULL);
	MPI_File_write_ordered(file, &"abcdefgh"[2 * rank], 2, MPI_BYTE, MPI_STATUS_IGNORE);
	MPI_File_close(&file);
	struct stat status;
	EXPECT(stat("file", &status), 0);
	EXPECT(status.st_mode & 07777, 0640);
	EXPECT(open_class("file", CREATE | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);

	file = open_file("file", MPI_MODE_WRONLY | MPI_MODE_APPEND, MPI_INFO_NULL);
	MPI_File_write_shared(file, "z", 1, MPI_BYTE, MPI_STATUS_IGNORE);
	MPI_File_close(&file);

	file = open_file("file", MPI_MODE_RDONLY, MPI_INFO_NULL);
	char text[16] = "";
	MPI_File_read_ordered(file, text, 2, MPI_BYTE, MPI_STATUS_IGNORE);
	EXPECT(text[0], 'a' + 2 * rank);
	MPI_File_read_shared(file, text, 1, MPI_BYTE, MPI_STATUS_IGNORE);
	EXPECT(text[0], 'z');
	MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
	EXPECT(class_of(MPI_File_set_size(file, 0)) != MPI_SUCCESS, true);
	MPI_File_close(&file);
}

static void sizes(void)
{
	context = "sizes";
	MPI_File file = open_file("file", MPI_MODE_RDWR, MPI_INFO_NULL);
	MPI_File_preallocate(file, 100000);
	EXPECT(size_of(file), 100000);
	MPI_File_preallocate(file, 5);
	EXPECT(size_of(file), 100000);
	char text[32] = "";
	MPI_File_read_at(file, 0, text, sizeof text - 1, MPI_BYTE, MPI_STATUS_IGNORE);
	EXPECT(strcmp(text, "abcdefghzzzz"), 0);

	MPI_File_set_size(file, 3);
	EXPECT(size_of(file), 3);
	barrier();
	if (rank == ranks - 1)
		MPI_File_write_at(file, 5LL << 30, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE);
	sync_barrier_sync(file);
	EXPECT(size_of(file), (5LL << 30) + 1);
	MPI_File_close(&file);
}

/* Only the last rank lacks the file. The others must not wait for it. */
static void one_rank_fails(void)
{
	context = "one rank fails";
	if (rank == ranks - 1)
		EXPECT(mkdir("empty", 0700) || chdir("empty"), 0);
	EXPECT(open_class("file", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
}

void job_files(void)
{
	modes();
	sizes();
	one_rank_fails();
	if (rank == 0) {
		EXPECT(MPI_File_delete("file", MPI_INFO_NULL), MPI_SUCCESS);
		EXPECT(class_of(MPI_File_delete("file", MPI_INFO_NULL)), MPI_ERR_NO_SUCH_FILE);
	}
}
