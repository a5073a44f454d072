/* The components take the files of a pfs mount, by any name, and no others. */
#include "job.h"

#include <limits.h>

/* expect_chosen makes a file by one name, and finds it under another. */
static void expect_chosen(const char *name, const char *real, bool chosen)
{
	context = name;
	for (int exists = 0; exists < 2; exists++) {
		MPI_File file = open_file(name, CREATE, MPI_INFO_NULL);
		EXPECT(strcmp(hint(file, "pfs_lists"), chosen ? "true" : ""), 0);
		MPI_File_write_shared(file, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE);
		MPI_File_close(&file);
		EXPECT(access(real, F_OK), 0);
	}
	barrier();
}

/* in returns a path in the folder that a variable names. It lasts for a few more calls. */
static const char *in(const char *prefix, const char *variable, const char *name)
{
	static char paths[4][PATH_MAX];
	static int next;
	char *path = paths[next++ % 4];
	(void)snprintf(path, PATH_MAX, "%s%s/%s", prefix, getenv(variable), name);
	return path;
}

static void link_once(const char *target, const char *name)
{
	if (rank == 0)
		EXPECT(symlink(target, name), 0);
	barrier();
}

static void prefixes(void)
{
	expect_chosen("ufs:prefixed", "prefixed", true);
	expect_chosen(in("pfs:", "MOUNT", "both"), "both", true);
	if (rank == 0) {
		EXPECT(MPI_File_delete("ufs:prefixed", MPI_INFO_NULL), MPI_SUCCESS);
		EXPECT(access("prefixed", F_OK), -1);
	}
	MPI_File file = open_file("ufs:both", CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
	MPI_File_close(&file);
	EXPECT(access("both", F_OK), -1);
}

/* MOUNT is the job's folder, BOUND is a bind mount of it, and LOCAL is not on pfs. */
void job_choose(void)
{
	expect_chosen("relative", "relative", true);
	expect_chosen(in("", "MOUNT", "absolute"), "absolute", true);
	expect_chosen(in("", "BOUND", "bound"), "bound", true);
	expect_chosen(in("", "LOCAL", "local"), in("", "LOCAL", "local"), false);
	prefixes();

	link_once(in("", "MOUNT", "."), in("", "LOCAL", "folder"));
	expect_chosen(in("", "LOCAL", "folder/through"), "through", true);
	link_once("folder/target", in("", "LOCAL", "second"));
	link_once(in("", "LOCAL", "second"), in("", "LOCAL", "first"));
	expect_chosen(in("", "LOCAL", "first"), "target", true);
	link_once(in("", "LOCAL", "outside"), "out");
	expect_chosen("out", in("", "LOCAL", "outside"), false);

	/* If the ranks differ, all do without. */
	if (rank == 1)
		EXPECT(chdir(in("", "LOCAL", ".")), 0);
	if (rank < 2)
		EXPECT(fclose(fopen("mixed", "w")), 0);
	barrier();
	expect_chosen("mixed", "mixed", false);
}
