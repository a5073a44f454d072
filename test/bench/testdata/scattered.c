/*
 * scattered read|write list|strided FILE COUNT LEN STRIDE DATA: moves pieces between FILE and memory
 * in one call of libpfs, and prints its seconds. The memory comes from the file DATA, and goes back.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <pfs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void require(bool ok, const char *what)
{
	if (!ok)
		err(1, "%s", what);
}

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	if (argc != 8)
		errx(2, "usage: scattered read|write list|strided FILE COUNT LEN STRIDE DATA");
	bool writes = strcmp(argv[1], "write") == 0;
	bool as_list = strcmp(argv[2], "list") == 0;
	long count = strtol(argv[4], NULL, 10);
	long len = strtol(argv[5], NULL, 10);
	long stride = strtol(argv[6], NULL, 10);
	long size = count * len;

	char *memory = malloc(size);
	struct pfs_segment *list = calloc(count, sizeof *list);
	require(memory && list, "memory");
	for (long i = 0; i < count; i++)
		list[i] = (struct pfs_segment){i * stride, memory + i * len, len};
	struct pfs_strided pattern = {0, memory, len, count, stride, len};
	int data = open(argv[7], O_RDWR);
	require(data >= 0 && pread(data, memory, size, 0) == size, argv[7]);
	int fd = open(argv[3], O_RDWR | O_DIRECT);
	require(fd >= 0, argv[3]);
	if (pfs_has_lists(fd) != 1)
		errx(1, "%s takes no lists", argv[3]);

	double start = now();
	ssize_t moved = as_list ? (writes ? pfs_write_list : pfs_read_list)(fd, list, count)
				: (writes ? pfs_write_strided : pfs_read_strided)(fd, &pattern);
	printf("%f\n", now() - start);

	require(moved == size && fsync(fd) == 0 && close(fd) == 0, argv[3]);
	require(pwrite(data, memory, size, 0) == size, argv[7]);
	free(list);
	free(memory);
	return 0;
}
