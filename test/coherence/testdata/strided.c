// strided DIR1 DIR2: ranks write interleaved blocks of one file, and after
// sync-barrier-sync each checks its neighbour's blocks and the size. The file
// stays open, and grows in each round. In the later rounds only one rank writes,
// so that the others sync nothing of their own.
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK = 1001, BLOCKS = 40, ROUNDS = 6 };

static unsigned char buf[BLOCK * BLOCKS * ROUNDS];

static void require(int ok, const char *what, int round) {
	if (!ok) {
		(void)fprintf(stderr, "round %d: %s\n", round, what);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

static void sync_barrier_sync(MPI_File f) {
	MPI_File_sync(f);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_File_sync(f);
}

int main(int argc, char **argv) {
	int rank;
	int ranks;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	require(argc == 3 && chdir(argv[1 + rank % 2]) == 0, "no such folder", 0);

	MPI_Datatype block;
	MPI_Datatype column;
	MPI_Type_contiguous(BLOCK, MPI_BYTE, &block);
	MPI_Type_create_resized(block, 0, BLOCK * ranks, &column);
	MPI_Type_commit(&column);

	MPI_File f;
	MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
	MPI_File_open(MPI_COMM_WORLD, "strided.bin", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &f);
	MPI_File_set_size(f, 0);
	sync_barrier_sync(f);

	int last = ranks - 1;
	for (int round = 0; round < ROUNDS; round++) {
		int alone = round >= 4;
		int collective = round % 2 == 0 && !alone;
		int count = BLOCK * BLOCKS * (round + 1);
		int source = alone ? last : (rank + 1) % ranks;

		memset(buf, 16 * round + rank + 1, count);
		MPI_File_set_view(f, rank * BLOCK, MPI_BYTE, column, "native", MPI_INFO_NULL);
		if (collective)
			MPI_File_write_at_all(f, 0, buf, count, MPI_BYTE, MPI_STATUS_IGNORE);
		else if (!alone || rank == last)
			MPI_File_write_at(f, 0, buf, count, MPI_BYTE, MPI_STATUS_IGNORE);
		sync_barrier_sync(f);

		memset(buf, 0, count);
		MPI_File_set_view(f, source * BLOCK, MPI_BYTE, column, "native", MPI_INFO_NULL);
		if (collective)
			MPI_File_read_at_all(f, 0, buf, count, MPI_BYTE, MPI_STATUS_IGNORE);
		else
			MPI_File_read_at(f, 0, buf, count, MPI_BYTE, MPI_STATUS_IGNORE);
		for (int i = 0; i < count; i++)
			require(buf[i] == 16 * round + source + 1, "a byte is stale or lost", round);

		MPI_Offset size;
		MPI_File_get_size(f, &size);
		require(size == (MPI_Offset)count * ranks, "the size is wrong", round);
		sync_barrier_sync(f);
	}
	MPI_File_close(&f);
	MPI_Type_free(&column);
	MPI_Type_free(&block);
	return MPI_Finalize();
}
