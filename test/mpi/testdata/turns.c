/* Large calls that skip go as lists, which inotify does not see. Others keep the mount's caches. */
#include "job.h"

#include <sys/inotify.h>

/* LONG needs more than one transfer, and begins off a stripe. */
enum { MIB = 1 << 20, LONG = 4 * MIB + 100 };

static const struct {
	const char *name;
	int offset, count;
	bool plain;
} calls[] = {
	{"first", MIB, MIB, true},
	{"streams", 2 * MIB, MIB, true},
	{"skips less than its size", 4 * MIB - 1, MIB, true},
	{"skips its size", 6 * MIB - 1, MIB, false},
	{"small", 9 * MIB, MIB - 1, true},
	{"long", 12 * MIB + 7, LONG, false},
	{"goes back", 0, MIB, true},
};

static unsigned char data[LONG + 100], buf[LONG];

static void make_calls(bool writes)
{
	MPI_File file;
	EXPECT(MPI_File_open(MPI_COMM_SELF, "turns", CREATE, MPI_INFO_NULL, &file), MPI_SUCCESS);
	int watcher = inotify_init1(IN_NONBLOCK);
	EXPECT(inotify_add_watch(watcher, "turns", writes ? IN_MODIFY : IN_ACCESS) >= 0, true);
	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
		context = calls[i].name;
		int count = calls[i].count;
		MPI_Status status;
		if (writes)
			EXPECT(write_by(AT, file, calls[i].offset, data + i, count, &status), 0);
		else
			EXPECT(read_by(AT, file, calls[i].offset, buf, count, &status), 0);
		EXPECT(count_of(&status), count);
		EXPECT(writes || memcmp(buf, data + i, count) == 0, true);
		char events[4096];
		EXPECT(read(watcher, events, sizeof events) > 0, calls[i].plain);
	}
	close(watcher);
	MPI_File_close(&file);
}

void job_turns(void)
{
	for (size_t i = 0; i < sizeof data; i++)
		data[i] = (unsigned char)(i + i / 251);
	/* The two ranks have different mounts. */
	if (rank == 0)
		make_calls(true);
	barrier();
	if (rank == 1)
		make_calls(false);
}
