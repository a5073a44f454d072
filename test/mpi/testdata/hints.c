/* Hints become the layout of a new file, on a cluster of four servers. */
#include "job.h"

#include <sys/xattr.h>

static const struct {
	const char *size_key, *size, *count_key, *count;
	/* These are as the mount shows them. */
	const char *layout;
	long want_size, want_count;
} cases[] = {
#define HINTS(size, count) "striping_unit", size, "striping_factor", count
	{HINTS("65536", "2"), "stripe_size=64KiB stripe_count=2", 65536, 2},
	{"stripe_size", "8192", "stripe_width", "3", "stripe_size=8KiB stripe_count=3", 8192, 3},
	{"other", "8192", "another", "3", "stripe_size=2MiB stripe_count=1", 2 << 20, 1},
	{HINTS("5000", "1000"), "stripe_size=8KiB stripe_count=4", 8192, 4},
	{HINTS("99999999999999999999", "-1"), "stripe_size=1GiB stripe_count=4", 1 << 30, 4},
	{HINTS("big", "2"), "stripe_size=2MiB stripe_count=2", 2 << 20, 2},
	{HINTS("4096", "2x"), "stripe_size=4KiB stripe_count=1", 4096, 1},
	{HINTS("-4096", "0"), "stripe_size=2MiB stripe_count=1", 2 << 20, 1},
};

static void expect_layout(MPI_File file, size_t i)
{
	EXPECT(strtol(hint(file, "striping_unit"), NULL, 10), cases[i].want_size);
	EXPECT(strtol(hint(file, "striping_factor"), NULL, 10), cases[i].want_count);
	char layout[256] = "";
	EXPECT(getxattr("hinted", "user.pfs.layout", layout, sizeof layout - 1) > 0, true);
	context = layout;
	EXPECT(strstr(layout, cases[i].layout) != NULL, true);
	context = "";
}

void job_hints(void)
{
	static const char folder[] = "stripe_size=2M stripe_count=1";
	if (rank == 0)
		EXPECT(setxattr(".", "user.pfs.layout", folder, strlen(folder), 0), 0);
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		context = cases[i].layout;
		MPI_Info info;
		MPI_Info_create(&info);
		MPI_Info_set(info, cases[i].size_key, cases[i].size);
		MPI_Info_set(info, cases[i].count_key, cases[i].count);
		MPI_File file = open_file("hinted", CREATE, info);
		expect_layout(file, i);
		MPI_File_close(&file);

		/* A file that exists keeps its layout, even if it is empty. */
		MPI_Info_set(info, "striping_unit", "12288");
		file = open_file("hinted", CREATE | MPI_MODE_DELETE_ON_CLOSE, info);
		MPI_File_write_at_all(file, rank * 100000, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE);
		expect_layout(file, i);
		MPI_File_close(&file);
		MPI_Info_free(&info);
		barrier();
	}
}
