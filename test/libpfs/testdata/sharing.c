/* Lists on a descriptor that other threads and processes use too. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* The pieces of the lanes are interleaved. Plain writes go through the offset, before them all. */
enum { PIECE = 500, PIECES = 300, LANES = 4, ROUNDS = 25, RECORD = 64, BASE = 1 << 20 };

struct lane {
	int fd, index;
};

static struct pfs_strided pattern_of(struct lane lane, void *bytes, size_t pieces)
{
	return (struct pfs_strided){
		BASE + lane.index * PIECE, bytes, PIECE, pieces, LANES * PIECE, PIECE,
	};
}

static void *use_lists(void *argument)
{
	struct lane lane = *(struct lane *)argument;
	struct generator g = {lane.index};
	unsigned char *sent = allocate(PIECE * PIECES);
	unsigned char *got = allocate(PIECE * PIECES);
	struct pfs_strided out = pattern_of(lane, sent, PIECES);
	struct pfs_strided in = pattern_of(lane, got, PIECES);
	for (int round = 0; round < ROUNDS; round++) {
		fill(&g, sent, PIECE * PIECES);
		REQUIRE(pfs_write_strided(lane.fd, &out) == PIECE * PIECES);
		REQUIRE(pfs_read_strided(lane.fd, &in) == PIECE * PIECES);
		REQUIRE(memcmp(sent, got, PIECE * PIECES) == 0);
	}
	free(sent);
	free(got);
	return NULL;
}

static void *use_offset(void *argument)
{
	struct lane lane = *(struct lane *)argument;
	char record[RECORD];
	memset(record, 'a' + lane.index, RECORD);
	for (int i = 0; i < 20 * ROUNDS; i++) {
		char first = 0;
		REQUIRE(write(lane.fd, record, RECORD) == RECORD);
		REQUIRE(pread(lane.fd, &first, 1, 0) == 1 && first >= 'a' && first < 'a' + LANES);
	}
	return NULL;
}

/* work runs two lanes of lists beside one of plain calls. */
static void work(int fd, int first_lane)
{
	struct lane lanes[] = {{fd, first_lane}, {fd, first_lane + 1}};
	pthread_t lists;
	pthread_t plain;
	REQUIRE(pthread_create(&lists, NULL, use_lists, &lanes[0]) == 0);
	REQUIRE(pthread_create(&plain, NULL, use_offset, &lanes[0]) == 0);
	use_lists(&lanes[1]);
	REQUIRE(pthread_join(lists, NULL) == 0 && pthread_join(plain, NULL) == 0);
}

/* shared FILE: a parent that has used lists forks, and both go on with one descriptor. */
void run_shared(char **args)
{
	int fd = open_file(args[0], O_RDWR | O_CREAT | O_EXCL);
	use_lists(&(struct lane){fd, 0});
	pid_t child = fork();
	work(fd, child == 0 ? 2 : 0);
	REQUIRE(plain_calls == 0);
	if (child == 0)
		_exit(0);
	int status = 0;
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);

	enum { RECORDS = 2 * 20 * ROUNDS };
	static char start[BASE];
	size_t of_parent = 0;
	REQUIRE(lseek(fd, 0, SEEK_CUR) == RECORDS * RECORD && pread(fd, start, BASE, 0) == BASE);
	for (int i = 0; i < BASE; i++) {
		REQUIRE(start[i] == (i < RECORDS * RECORD ? start[i - i % RECORD] : 0));
		of_parent += start[i] == 'a';
	}
	REQUIRE(of_parent == RECORDS * RECORD / 2);
}

enum { LONG = 6000 };

static _Noreturn void write_until_killed(int fd, unsigned char *bytes, int started)
{
	struct pfs_strided pattern = pattern_of((struct lane){fd, 0}, bytes, LONG);
	for (int round = 0;; round++) {
		memset(bytes, 1 + round % 255, PIECE * LONG);
		if (round == 0)
			REQUIRE(write(started, "", 1) == 1);
		REQUIRE(pfs_write_strided(fd, &pattern) == PIECE * LONG);
		REQUIRE(pfs_read_strided(fd, &pattern) == PIECE * LONG);
	}
}

/*
 * killed FILE SEED: kills children in the middle of their lists. The parent's own lists on the same
 * descriptor go on, and the bytes between the pieces stay as they were.
 */
void run_killed(char **args)
{
	int fd = open_file(args[0], O_RDWR | O_CREAT | O_EXCL);
	struct generator g = {strtoull(args[1], NULL, 10)};
	unsigned char *kept = allocate(PIECE * LONG);
	unsigned char *got = allocate(PIECE * LONG);
	struct pfs_strided out = pattern_of((struct lane){fd, 1}, kept, LONG);
	struct pfs_strided in = pattern_of((struct lane){fd, 1}, got, LONG);
	for (int round = 0; round < 15; round++) {
		int started[2];
		int status = 0;
		fill(&g, kept, PIECE * LONG);
		REQUIRE(pfs_write_strided(fd, &out) == PIECE * LONG && pipe(started) == 0);
		pid_t child = fork();
		if (child == 0)
			write_until_killed(fd, got, started[1]);
		REQUIRE(close(started[1]) == 0 && read(started[0], got, 1) == 1);
		usleep(below(&g, 20000));
		REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
		REQUIRE(WIFSIGNALED(status) && close(started[0]) == 0);
		REQUIRE(pfs_read_strided(fd, &in) == PIECE * LONG);
		REQUIRE(memcmp(kept, got, PIECE * LONG) == 0);
	}
	REQUIRE(plain_calls == 0 && fsync(fd) == 0 && close(fd) == 0);
	free(kept);
	free(got);
}
