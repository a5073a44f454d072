/* The ranks' pieces interleave, with a gap after each turn that must keep what it had. */
#include "job.h"

#include <fcntl.h>

enum { GAP = 0xee, MAX_BYTES = 1 << 20 };

static unsigned char buf[MAX_BYTES];

/* No byte of data is GAP, and each write has another version. */
static unsigned char byte_at(long offset, int version)
{
	return (unsigned char)((offset + offset / 199 + version * 37) % 199);
}

static int stride_of(int piece)
{
	return piece * (ranks + 1);
}

static long offset_of(int owner, int piece, int index)
{
	return (long)(index / piece) * stride_of(piece) + owner * piece + index % piece;
}

static void fill(int piece, int count, int version)
{
	for (int i = 0; i < count; i++)
		buf[i] = byte_at(offset_of(rank, piece, i), version);
}

static MPI_File open_gaps(const char *name, long size, MPI_Info info)
{
	MPI_File file = open_file(name, CREATE | MPI_MODE_DELETE_ON_CLOSE, info);
	if (rank == 0) {
		char *gaps = memset(malloc(size), GAP, size);
		MPI_File_write_at(file, 0, gaps, (int)size, MPI_BYTE, MPI_STATUS_IGNORE);
		free(gaps);
	}
	barrier();
	return file;
}

/* One rank of each mount reads the file without MPI. */
static void expect_file(const char *name, long size, int piece, int version)
{
	barrier();
	if (rank < 2) {
		unsigned char *all = malloc(size + 1);
		int fd = open(name, O_RDONLY);
		EXPECT(read(fd, all, size + 1), size);
		for (long i = 0; i < size; i++) {
			bool owned = i % stride_of(piece) < piece * ranks;
			EXPECT(all[i], owned ? byte_at(i, version) : GAP);
		}
		close(fd);
		free(all);
	}
}

/* expect_read reads a neighbour's pieces, of which the file has only so many bytes. */
static void expect_read(enum way way, MPI_File file, int piece, int count, int there, int version)
{
	int owner = (rank + 1) % ranks;
	view(file, owner * piece, piece, stride_of(piece));
	memset(buf, GAP, count);
	MPI_Status status;
	read_by(way, file, 0, buf, count, &status);
	EXPECT(count_of(&status), there);
	for (int i = 0; i < there; i++)
		EXPECT(buf[i], byte_at(offset_of(owner, piece, i), version));
}

/* interleave tries the ways up to a last one. */
static void interleave(enum way last_way, int piece, int pieces, const char *stripe_size)
{
	MPI_Info info;
	MPI_Info_create(&info);
	MPI_Info_set(info, "striping_unit", stripe_size);
	int count = piece * pieces;
	long size = (long)stride_of(piece) * pieces;
	MPI_File file = open_gaps("strided", size, info);
	MPI_Info_free(&info);
	for (enum way way = 0; way <= last_way; way++) {
		context = way_names[way];
		fill(piece, count, way);
		view(file, rank * piece, piece, stride_of(piece));
		MPI_Status status;
		write_by(way, file, 0, buf, count, &status);
		EXPECT(count_of(&status), count);
		expect_file("strided", size, piece, way);
		expect_read(way, file, piece, count, count, way);
		barrier();
	}

	/* The file now ends in the middle of the last piece but one of rank 1. */
	MPI_File_set_size(file, offset_of(1, piece, count - 2 * piece + piece / 2));
	int owner = (rank + 1) % ranks;
	int last = owner == 0 ? piece : owner == 1 ? piece / 2 : 0;
	for (enum way way = 0; way <= last_way; way++) {
		context = way_names[way];
		expect_read(way, file, piece, count, count - 2 * piece + last, last_way);
		MPI_Status status;
		read_by(way, file, count, buf, count, &status);
		EXPECT(count_of(&status), 0);
	}
	MPI_File_close(&file);
}

/* transfers returns the number of reads and writes that this process has asked of the kernel. */
static long transfers(void)
{
	return io_counter("syscr") + io_counter("syscw");
}

static void lists_and_no_locks(void)
{
	enum { PIECE = 100, PIECES = 2000, COUNT = PIECE * PIECES };
	context = "lists";
	long size = (long)stride_of(PIECE) * PIECES;
	MPI_File file = open_gaps("lists", size, MPI_INFO_NULL);
	int fd = open("lists", O_RDWR);
	if (rank == 0)
		EXPECT(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}), 0);
	for (enum way way = AT; way <= I_AT; way += I_AT - AT) {
		fill(PIECE, COUNT, way);
		view(file, rank * PIECE, PIECE, stride_of(PIECE));
		long before = transfers();
		write_by(way, file, 0, buf, COUNT, MPI_STATUS_IGNORE);
		read_by(way, file, 0, buf, COUNT, MPI_STATUS_IGNORE);
		EXPECT(transfers() - before < PIECES / 20, true);
		expect_file("lists", size, PIECE, way);
	}
	close(fd);
	MPI_File_close(&file);
}

/* Requests are waited for in another order, or never. */
static void many_requests(void)
{
	enum { PIECE = 100, REQUESTS = 50, EACH = 10 * PIECE };
	context = "many requests";
	long size = (long)stride_of(PIECE) * REQUESTS * EACH / PIECE;
	MPI_File file = open_gaps("many", size, MPI_INFO_NULL);
	fill(PIECE, REQUESTS * EACH, 1);
	view(file, rank * PIECE, PIECE, stride_of(PIECE));
	MPI_Request requests[REQUESTS];
	for (int i = 0; i < REQUESTS; i++)
		MPI_File_iwrite(file, buf + i * EACH, EACH, MPI_BYTE, &requests[i]);
	MPI_Request_free(&requests[REQUESTS / 2]);
	for (int i = REQUESTS - 1; i >= 0; i--)
		MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
	expect_file("many", size, PIECE, 1);
	MPI_File_close(&file);
}

/*
 * As HDF5 does, the ranks make several collective calls in one view, from every other byte of their
 * memory, and one of them has nothing to move.
 */
static void uneven_calls(void)
{
	enum { PIECE = 100, CALLS = 4, EACH = 20 * PIECE };
	static unsigned char spread[2 * EACH];
	context = "uneven calls";
	long size = (long)stride_of(PIECE) * CALLS * EACH / PIECE;
	MPI_File file = open_gaps("uneven", size, MPI_INFO_NULL);
	MPI_Datatype every_other;
	MPI_Type_vector(EACH, 1, 2, MPI_BYTE, &every_other);
	MPI_Type_commit(&every_other);
	fill(PIECE, CALLS * EACH, 1);
	view(file, rank * PIECE, PIECE, stride_of(PIECE));
	for (int call = 0, done = 0; call <= CALLS; call++) {
		int count = call != rank;
		for (int i = 0; i < count * EACH; i++)
			spread[2 * i] = buf[done + i];
		MPI_File_write_at_all(file, done, spread, count, every_other, MPI_STATUS_IGNORE);
		memset(spread, GAP, sizeof spread);
		MPI_File_read_at_all(file, done, spread, count, every_other, MPI_STATUS_IGNORE);
		for (int i = 0; i < 2 * EACH; i++)
			EXPECT(spread[i], count && i % 2 == 0 ? buf[done + i / 2] : GAP);
		done += count * EACH;
	}
	expect_file("uneven", size, PIECE, 1);
	MPI_Type_free(&every_other);
	MPI_File_close(&file);
}

void job_strided(void)
{
	/* Aggregators take the first two, and only the writes of the third. */
	interleave(ALL, 1001, 220, "1048576");
	interleave(WAYS - 1, 10, 500, "4096");
	interleave(ALL, 9000, 5, "8192");
	lists_and_no_locks();
	many_requests();
	uneven_calls();
}
