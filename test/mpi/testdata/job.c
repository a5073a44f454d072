/* job NAME DIR1 DIR2 runs one of the jobs, and fails at the first thing that is wrong. */
#include "job.h"

int rank, ranks;
const char *context = "";

void expect_at(const char *file, int line, const char *what, long long got, long long want)
{
	if (got == want)
		return;
	(void)fprintf(stderr, "%s:%d: rank %d: %s: %s is %lld, and not %lld\n", file, line, rank,
		      context, what, got, want);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

MPI_File open_file(const char *name, int amode, MPI_Info info)
{
	MPI_File file;
	EXPECT(MPI_File_open(MPI_COMM_WORLD, name, amode, info, &file), MPI_SUCCESS);
	MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
	return file;
}

int class_of(int code)
{
	int class;
	MPI_Error_class(code, &class);
	return class;
}

int count_of(const MPI_Status *status)
{
	int count;
	MPI_Get_count(status, MPI_BYTE, &count);
	return count;
}

void barrier(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
}

void sync_barrier_sync(MPI_File file)
{
	MPI_File_sync(file);
	barrier();
	MPI_File_sync(file);
}

const char *hint(MPI_File file, const char *key)
{
	static char value[MPI_MAX_INFO_VAL + 1];
	MPI_Info info;
	int found;
	MPI_File_get_info(file, &info);
	MPI_Info_get(info, key, MPI_MAX_INFO_VAL - 1, value, &found);
	MPI_Info_free(&info);
	return found ? value : "";
}

long io_counter(const char *name)
{
	char text[512] = "";
	FILE *io = fopen("/proc/self/io", "r");
	EXPECT(fread(text, 1, sizeof text - 1, io) > 0, true);
	EXPECT(fclose(io), 0);
	return strtol(strstr(text, name) + strlen(name) + 1, NULL, 10);
}

void view(MPI_File file, MPI_Offset offset, int piece, int stride)
{
	MPI_Datatype bytes;
	MPI_Datatype spaced;
	MPI_Type_contiguous(piece, MPI_BYTE, &bytes);
	MPI_Type_create_resized(bytes, 0, stride, &spaced);
	MPI_Type_commit(&spaced);
	MPI_File_set_view(file, offset, MPI_BYTE, spaced, "native", MPI_INFO_NULL);
	MPI_Type_free(&spaced);
	MPI_Type_free(&bytes);
}

static const struct {
	const char *name;
	void (*run)(void);
} jobs[] = {
	{"atomic", job_atomic}, {"choose", job_choose}, {"errors", job_errors},
	{"files", job_files},	{"full", job_full},	{"hints", job_hints},
	{"strided", job_strided}, {"exchange", job_exchange}, {"turns", job_turns},
};

int main(int argc, char **argv)
{
	alarm(120); /* Ranks that wait for each other would spin for ever. */
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	EXPECT(argc, 4);
	EXPECT(chdir(argv[2 + rank % 2]), 0);
	for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
		if (strcmp(argv[1], jobs[i].name) == 0) {
			jobs[i].run();
			return MPI_Finalize();
		}
	}
	(void)fprintf(stderr, "There is no job %s.\n", argv[1]);
	return 2;
}
