/* Collective calls on random pieces, beside a model of the file that every rank keeps. */
#include "job.h"

#include <fcntl.h>

enum { SIZE = 5 << 20, MAX_PIECES = 6000, LONGEST = 6000, CASES = 4, UNTOUCHED = 0xee };

static unsigned char model[SIZE], buf[SIZE + 1];
static unsigned char noise[2 * LONGEST], untouched[LONGEST];

/* These are the rank's own pieces. */
static int lengths[MAX_PIECES], offsets[MAX_PIECES];
static int pieces, bytes;

/* All ranks draw the same numbers. */
static int draw(int below)
{
	return (int)(lrand48() % below);
}

static void take(int offset, int length)
{
	offsets[pieces] = offset;
	lengths[pieces++] = length;
	bytes += length;
}

static void set_view(MPI_File file)
{
	MPI_Datatype type = MPI_BYTE;
	if (pieces > 0) {
		MPI_Type_indexed(pieces, lengths, offsets, MPI_BYTE, &type);
		MPI_Type_commit(&type);
	}
	MPI_File_set_view(file, 0, MPI_BYTE, type, "native", MPI_INFO_NULL);
	if (pieces > 0)
		MPI_Type_free(&type);
}

/* Each piece goes to one rank, or stays a gap. At times a rank gets none. */
static void write_some(MPI_File file, int longest)
{
	int idle = draw(2 * ranks);
	pieces = bytes = 0;
	for (int at = draw(SIZE / 2), n = 0; at < SIZE - longest && n < MAX_PIECES; n++) {
		int length = 1 + draw(longest);
		int owner = draw(ranks + 1);
		if (owner < ranks && owner != idle)
			memcpy(model + at, noise + draw(LONGEST), length);
		if (owner == rank && owner != idle) {
			memcpy(buf + bytes, model + at, length);
			take(at, length);
		}
		at += length;
	}
	set_view(file);
	MPI_Status status;
	MPI_File_write_all(file, buf, bytes, MPI_BYTE, &status);
	EXPECT(count_of(&status), bytes);
}

/* The pieces of different ranks overlap. */
static void view_to_read(MPI_File file, int longest)
{
	int sliding = draw(2 * ranks);
	int start = draw(SIZE / 2);
	pieces = bytes = 0;
	for (int reader = 0; reader < ranks; reader++) {
		for (int at = start, n = 0; at < SIZE - longest && n < MAX_PIECES; n++) {
			int length = 1 + draw(longest);
			if (reader == rank && reader != sliding)
				take(at, length);
			at += length + draw(longest);
		}
	}
	if (rank != sliding) {
		set_view(file);
		return;
	}
	/* This rank's own pieces overlap too, and cross from one domain to the next. */
	start = (3 << 20) - 5 * longest;
	for (int n = 0; n < 40; n++)
		take(start + n * (longest / 4 + 1), longest);
	view(file, start, longest, longest / 4 + 1);
}

static void read_some(MPI_File file, int longest, int size)
{
	view_to_read(file, longest);
	memset(buf, UNTOUCHED, bytes);
	MPI_Status status;
	MPI_File_read_all(file, buf, bytes, MPI_BYTE, &status);
	int there = 0;
	for (int n = 0, done = 0; n < pieces; done += lengths[n++]) {
		int below = size - offsets[n] < 0 ? 0 : size - offsets[n];
		below = below < lengths[n] ? below : lengths[n];
		EXPECT(memcmp(buf + done, model + offsets[n], below), 0);
		EXPECT(memcmp(buf + done + below, untouched, lengths[n] - below), 0);
		there += below;
	}
	EXPECT(count_of(&status), there);
}

static MPI_File open_with(const char *stripe_size, const char *aggregators, const char *buffer)
{
	MPI_Info info;
	MPI_Info_create(&info);
	MPI_Info_set(info, "striping_unit", stripe_size);
	MPI_Info_set(info, "cb_nodes", aggregators);
	MPI_Info_set(info, "cb_buffer_size", buffer);
	MPI_File file = open_file("exchange", CREATE | MPI_MODE_DELETE_ON_CLOSE, info);
	MPI_Info_free(&info);
	return file;
}

static void try_case(int n)
{
	static const char *const stripe_sizes[] = {"1048576", "12288", "3145728", "8388608"};
	static const char *const aggregators[] = {"1", "3", "100"};
	const char *buffer = draw(3) ? "65536" : "33554432";
	MPI_File file = open_with(stripe_sizes[n % 4], aggregators[draw(3)], buffer);
	int longest = (int[]){16, 1500, LONGEST, LONGEST}[draw(4)];
	memset(model, 0, SIZE);
	MPI_File_set_size(file, SIZE);
	write_some(file, longest);
	write_some(file, longest);
	if (rank < 2) {
		int fd = open("exchange", O_RDONLY);
		EXPECT(read(fd, buf, SIZE + 1), SIZE);
		EXPECT(memcmp(buf, model, SIZE), 0);
		close(fd);
	}
	read_some(file, longest, SIZE);
	int size = draw(SIZE);
	MPI_File_set_size(file, size);
	read_some(file, longest, size);
	MPI_File_close(&file);
}

/* With one aggregator, the other ranks hand the kernel none of their bytes. */
static void who_moves(void)
{
	enum { PIECE = 1000, COUNT = 500 * PIECE };
	context = "who moves";
	MPI_File file = open_with("1048576", "1", "33554432");
	view(file, rank * PIECE, PIECE, ranks * PIECE);
	long read_before = io_counter("rchar");
	long written_before = io_counter("wchar");
	MPI_File_write_at_all(file, 0, buf, COUNT, MPI_BYTE, MPI_STATUS_IGNORE);
	MPI_File_read_at_all(file, 0, buf, COUNT, MPI_BYTE, MPI_STATUS_IGNORE);
	EXPECT((io_counter("rchar") - read_before) / COUNT, rank == 0 ? ranks : 0);
	EXPECT((io_counter("wchar") - written_before) / COUNT, rank == 0 ? ranks : 0);
	MPI_File_close(&file);
}

void job_exchange(void)
{
	const char *seed = getenv("SEED");
	srand48(seed ? strtol(seed, NULL, 10) : 0);
	for (size_t i = 0; i < sizeof noise; i++)
		noise[i] = (unsigned char)draw(256);
	memset(untouched, UNTOUCHED, LONGEST);
	for (int n = 0; n < CASES; n++)
		try_case(n);
	who_moves();
}
