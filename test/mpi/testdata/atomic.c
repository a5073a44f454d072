/* All ranks write the same pieces at once, each with a byte of its own. No read may see a mix. */
#include "job.h"

enum { PIECE = 512, ROUNDS = 2, MAX_BYTES = 128 << 10 };

static unsigned char buf[MAX_BYTES];

static void expect_uniform(int count)
{
	EXPECT(buf[0] != 0, true);
	for (int i = 0; i < count; i++)
		EXPECT(buf[i], buf[0]);
}

static void race(enum way way, MPI_File file, int count)
{
	for (int round = 0; round < ROUNDS; round++) {
		memset(buf, 1 + rank + ranks * round, count);
		write_by(way, file, 0, buf, count, MPI_STATUS_IGNORE);
		memset(buf, 0, count);
		read_by(way, file, 0, buf, count, MPI_STATUS_IGNORE);
		expect_uniform(count);
	}
	barrier();
}

/* Open MPI 5 converts such data in cycles of its own, which it doesn't wait for. */
static void race_converted(MPI_File file)
{
	context = "external32";
	MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL);
	int count = MAX_BYTES / sizeof(int);
	for (int round = 0; round < ROUNDS; round++) {
		memset(buf, 1 + rank + ranks * round, MAX_BYTES);
		MPI_File_write_at(file, 0, buf, count, MPI_INT, MPI_STATUS_IGNORE);
		MPI_File_read_at(file, 0, buf, count, MPI_INT, MPI_STATUS_IGNORE);
		expect_uniform(MAX_BYTES);
	}
}

void job_atomic(void)
{
	MPI_Info info;
	MPI_Info_create(&info);
	MPI_Info_set(info, "striping_unit", "4096"); /* so that each call goes to every server */
	MPI_File file = open_file("atomic", CREATE, info);
	MPI_Info_free(&info);
	MPI_File_set_atomicity(file, true);
	view(file, 100, PIECE, 3 * PIECE);
	for (enum way way = 0; way < WAYS; way++) {
		context = way_names[way];
		/* The test sets cycles of 32 KiB, so that the second call is cut into four. */
		race(way, file, 16 << 10);
		race(way, file, MAX_BYTES);
	}
	race_converted(file);
	MPI_File_close(&file);
}
