/* A write that fails says why, on every rank whose data it was, and no rank is left waiting. */
#include "job.h"

#include <signal.h>
#include <sys/resource.h>

enum { PIECE = 1000, COUNT = 300 * PIECE, MAX_CALLS = 200 };

static char buf[COUNT];

static void limit_size(rlim_t size)
{
	EXPECT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, RLIM_INFINITY}), 0);
}

/* fill writes until that fails for some rank. */
static void fill(const char *name, enum way way, rlim_t size_limit, int want)
{
	context = way_names[way];
	MPI_File file = open_file(name, CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
	MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
	view(file, rank * PIECE, PIECE, ranks * PIECE);
	memset(buf, 1, sizeof buf);
	limit_size(size_limit);
	int worst = MPI_SUCCESS;
	for (int call = 0; call < MAX_CALLS && worst == MPI_SUCCESS; call++) {
		int code = write_by(way, file, call * COUNT, buf, COUNT, MPI_STATUS_IGNORE);
		int class = class_of(code);
		MPI_Allreduce(&class, &worst, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
		if (way == AT_ALL || way == ALL)
			EXPECT(class, worst);
	}
	limit_size(RLIM_INFINITY);
	EXPECT(worst, want);
	MPI_File_close(&file);
}

static void denied(void)
{
	enum { NOBODY = 65534 };
	context = "denied";
	MPI_File file;
	EXPECT(seteuid(NOBODY), 0);
	int code = MPI_File_open(MPI_COMM_WORLD, "denied", CREATE, MPI_INFO_NULL, &file);
	EXPECT(seteuid(0), 0);
	EXPECT(class_of(code), MPI_ERR_ACCESS);
}

/* Only one rank's writes fail, and it is an aggregator. */
void job_errors(void)
{
	denied();
	EXPECT(signal(SIGXFSZ, SIG_IGN) != SIG_ERR, true);
	for (enum way way = 0; way < WAYS; way++)
		fill("limited", way, rank == 0 ? COUNT : RLIM_INFINITY, MPI_ERR_IO);
}

/* The folder "quota" has one, and the files of "small" go to a small disk. */
void job_full(void)
{
	fill("quota/file", AT_ALL, RLIM_INFINITY, MPI_ERR_QUOTA);
	fill("small/file", I_AT, RLIM_INFINITY, MPI_ERR_NO_SPACE);
}
