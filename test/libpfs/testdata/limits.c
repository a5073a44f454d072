/* Calls at and past the limits of their arguments. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

#define REFUSED(call, error) REQUIRE((call) == -1 && errno == (error))

static char bytes[100];
static const struct pfs_strided scattered = {0, bytes, 10, 10, 1000, 10};

static void refuse_arguments(int fd)
{
	const struct pfs_segment good = {0, bytes, 10};
	const struct pfs_segment bad[] = {
		{-1, bytes, 1}, {-1, bytes, 0}, {INT64_MAX, bytes, 1}, {0, bytes, SIZE_MAX},
		{0, bytes, SSIZE_MAX},
	};
	for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
		const struct pfs_segment list[] = {good, bad[i]};
		REFUSED(pfs_write_list(fd, list, 2), EINVAL);
		REFUSED(pfs_read_list(fd, list, 2), EINVAL);
	}
	const struct pfs_strided bad_strided[] = {
		{-1, bytes, 1, 1, 0, 0},	{5, bytes, 1, 3, -3, 0},
		{0, bytes, 1, 3, INT64_MAX, 0}, {0, bytes, 1, 2, INT64_MAX, 0},
		{0, bytes, 2, SSIZE_MAX, 0, 0}, {0, bytes, 1, 3, 1, PTRDIFF_MAX},
		{0, bytes, 1, 2, 1, PTRDIFF_MIN},
	};
	for (size_t i = 0; i < sizeof bad_strided / sizeof *bad_strided; i++) {
		REFUSED(pfs_write_strided(fd, &bad_strided[i]), EINVAL);
		REFUSED(pfs_read_strided(fd, &bad_strided[i]), EINVAL);
	}
	REFUSED(pfs_write_list(fd, NULL, 1), EFAULT);
	REFUSED(pfs_write_list(fd, (&(struct pfs_segment){0, NULL, 1}), 1), EFAULT);
	REFUSED(pfs_write_strided(fd, NULL), EFAULT);

	REQUIRE(pfs_write_list(fd, NULL, 0) == 0);
	REQUIRE(pfs_write_list(fd, (&(struct pfs_segment){1 << 20, NULL, 0}), 1) == 0);
	REQUIRE(pfs_write_strided(fd, (&(struct pfs_strided){9, NULL, 0, SIZE_MAX, 5, 5})) == 0);
	REQUIRE(pfs_read_strided(fd, (&(struct pfs_strided){1L << 62, bytes, 1, 99, 9, 1})) == 0);
}

static void refuse_descriptors(const char *path)
{
	int appending = open_file(path, O_RDWR | O_APPEND);
	int ends[2];
	REFUSED(pfs_write_strided(appending, &scattered), EINVAL);
	REFUSED(pfs_write_strided(open_file(path, O_RDONLY), &scattered), EBADF);
	REFUSED(pfs_write_list(open_file(path, O_RDONLY), NULL, 0), EBADF);
	REFUSED(pfs_read_strided(open_file(path, O_WRONLY), &scattered), EBADF);
	REFUSED(pfs_read_strided(open_file(path, O_PATH), &scattered), EBADF);
	REFUSED(pfs_read_strided(-1, &scattered), EBADF);
	REFUSED(pfs_has_lists(-1), EBADF);
	REQUIRE(pipe(ends) == 0);
	REFUSED(pfs_write_strided(ends[1], &scattered), ESPIPE);

	struct stat st;
	REQUIRE(fstat(appending, &st) == 0 && st.st_size == 0);
	REQUIRE(fcntl(appending, F_SETFL, 0) == 0);
	REQUIRE(pfs_write_strided(appending, &scattered) == 100);
	REQUIRE(fstat(appending, &st) == 0 && st.st_size == 9010);
}

static void refuse_size(int fd)
{
	const struct pfs_strided past = {10000, bytes, 10, 10, 1000, 10};
	struct stat st;
	REQUIRE(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
	REQUIRE(setrlimit(RLIMIT_FSIZE, (&(struct rlimit){15005, 15005})) == 0);
	REFUSED(pfs_write_strided(fd, &past), EFBIG);
	REQUIRE(fstat(fd, &st) == 0 && st.st_size == 15005);
}

/* refusals FILE: each has the same errno on any filesystem, and writes nothing. */
void run_refusals(char **args)
{
	int fd = open_file(args[0], O_RDWR | O_CREAT | O_EXCL);
	refuse_arguments(fd);
	refuse_descriptors(args[0]);
	refuse_size(fd);
}

/*
 * huge FILE LEN: moves over 2 GiB in pieces of LEN bytes, in one call each way. Each page begins
 * with its own number.
 */
void run_huge(char **args)
{
	int fd = open_file(args[0], O_RDWR | O_CREAT | O_EXCL);
	size_t len = number(args[1]);
	size_t count = (2050UL << 20) / len;
	size_t size = count * len;
	size_t marks = size / 4096;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(memory != MAP_FAILED);
	for (size_t i = 0; i < marks; i++)
		memcpy(memory + i * 4096, &i, sizeof i);
	struct pfs_strided pattern = {1, memory, len, count, (int64_t)len + 4096, (ptrdiff_t)len};
	REQUIRE(pfs_write_strided(fd, &pattern) == (ssize_t)size);
	for (size_t i = 0; i < marks; i++)
		memset(memory + i * 4096, 0xff, sizeof i);
	REQUIRE(pfs_read_strided(fd, &pattern) == (ssize_t)size);
	for (size_t i = 0; i < marks; i++)
		REQUIRE(memcmp(memory + i * 4096, &i, sizeof i) == 0);
	REQUIRE(unlink(args[0]) == 0);
}

/* sink SIZE: writes one segment to /dev/null, and prints the result. */
void run_sink(char **args)
{
	struct pfs_segment all = {.len = number(args[0])};
	all.buf = mmap(NULL, all.len, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(all.buf != MAP_FAILED);
	printf("%zd", pfs_write_list(open_file("/dev/null", O_WRONLY), &all, 1));
}
