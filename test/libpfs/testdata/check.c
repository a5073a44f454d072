#define _GNU_SOURCE
#include "check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

atomic_long plain_calls;
atomic_long xattr_calls;

ssize_t real_preadv(int fd, const struct iovec *vectors, int count, off64_t offset)
	__asm__("__real_preadv64");
ssize_t real_pwritev(int fd, const struct iovec *vectors, int count, off64_t offset)
	__asm__("__real_pwritev64");
ssize_t counted_preadv(int fd, const struct iovec *vectors, int count, off64_t offset)
	__asm__("__wrap_preadv64");
ssize_t counted_pwritev(int fd, const struct iovec *vectors, int count, off64_t offset)
	__asm__("__wrap_pwritev64");

ssize_t counted_preadv(int fd, const struct iovec *vectors, int count, off64_t offset)
{
	plain_calls++;
	return real_preadv(fd, vectors, count, offset);
}

ssize_t counted_pwritev(int fd, const struct iovec *vectors, int count, off64_t offset)
{
	plain_calls++;
	return real_pwritev(fd, vectors, count, offset);
}

ssize_t real_get(int fd, const char *name, void *value, size_t size) __asm__("__real_fgetxattr");
ssize_t counted_get(int fd, const char *name, void *value, size_t size) __asm__("__wrap_fgetxattr");
int real_set(int fd, const char *name, const void *value, size_t size, int flags)
	__asm__("__real_fsetxattr");
int counted_set(int fd, const char *name, const void *value, size_t size, int flags)
	__asm__("__wrap_fsetxattr");

ssize_t counted_get(int fd, const char *name, void *value, size_t size)
{
	xattr_calls++;
	return real_get(fd, name, value, size);
}

int counted_set(int fd, const char *name, const void *value, size_t size, int flags)
{
	xattr_calls++;
	return real_set(fd, name, value, size, flags);
}

_Noreturn void failed(const char *file, int line, const char *condition)
{
	(void)fprintf(stderr, "%s:%d: %s is false (errno %d)\n", file, line, condition, errno);
	_Exit(1);
}

int64_t number(const char *text)
{
	char *end = NULL;
	int64_t n = strtoll(text, &end, 0);
	REQUIRE(*end == '\0');
	return n;
}

int open_file(const char *path, int flags)
{
	int fd = open(path, flags, 0644);
	REQUIRE(fd >= 0);
	return fd;
}

void *allocate(size_t size)
{
	void *memory = calloc(size + (size == 0), 1);
	REQUIRE(memory);
	return memory;
}

/* This is the output step of a linear congruential generator, whose low bits are poor. */
static uint64_t next(struct generator *g)
{
	g->state = g->state * 6364136223846793005U + 1;
	return g->state ^ g->state >> 29;
}

size_t below(struct generator *g, size_t limit)
{
	return (next(g) >> 16) % limit;
}

void fill(struct generator *g, unsigned char *bytes, size_t len)
{
	for (size_t done = 0; done < len; done += sizeof(uint64_t)) {
		uint64_t word = next(g);
		memcpy(bytes + done, &word, len - done < sizeof word ? len - done : sizeof word);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int arguments;
		void (*run)(char **args);
	} parts[] = {
		{"model", 5, run_model},       {"shared", 1, run_shared},   {"killed", 2, run_killed},
		{"huge", 2, run_huge},         {"strided", 7, run_strided}, {"layout", 4, run_layout},
		{"refusals", 1, run_refusals}, {"servers", 2, run_servers}, {"sink", 1, run_sink},
	};
	for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
		if (argc == 2 + parts[i].arguments && strcmp(argv[1], parts[i].name) == 0) {
			parts[i].run(argv + 2);
			return 0;
		}
	}
	(void)fputs("check: no such part, or not its number of arguments\n", stderr);
	return 2;
}
