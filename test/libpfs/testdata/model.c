/*
 * model FILE OTHER REFERENCE SEED STEPS: gives random patterns to libpfs, and the same segments to
 * a loop of pread and pwrite on a local file. OTHER is FILE as another mount shows it. It prints
 * how many calls went without preadv and pwritev.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

/* The largest lists need several transfers, for their bytes or for their runs. */
enum { SPAN = 3 << 20, MAX_BYTES = 9 << 20, MAX_SEGMENTS = 20000, GUARD = 3 };

/* A pattern's segments lie in its memory, in some order and perhaps with gaps. */
struct pattern {
	struct pfs_segment *segments;
	size_t count, size;
	unsigned char *memory;
	bool is_strided;
	struct pfs_strided strided;
};

struct world {
	struct generator g;
	int writers[2], readers[4], reference;
	long listed;
};

static size_t some_length(struct generator *g, size_t count)
{
	static const size_t limits[] = {2, 20, 1500, 70000, 5 << 20};
	size_t limit = limits[below(g, sizeof limits / sizeof *limits)];
	return 1 + below(g, limit < MAX_BYTES / count ? limit : MAX_BYTES / count);
}

static void make_list(struct generator *g, struct pattern *p, size_t span)
{
	size_t longest = some_length(g, p->count);
	size_t gap = below(g, 2) * GUARD;
	size_t touching = below(g, 4);
	p->size = p->count * (longest + gap);
	p->memory = allocate(p->size);
	struct pfs_segment last = {.buf = p->memory};
	for (size_t i = 0; i < p->count; i++) {
		size_t len = below(g, 2) ? longest : below(g, longest + 1);
		int64_t offset = last.offset + (int64_t)last.len;
		if (below(g, 4) >= touching)
			offset = below(g, 2) ? (int64_t)below(g, span) : last.offset + 7;
		p->segments[i] = (struct pfs_segment){offset, (char *)last.buf + last.len, len};
		last = p->segments[i];
		last.buf = (char *)last.buf + gap;
	}
}

static void make_strided(struct generator *g, struct pattern *p, size_t span)
{
	size_t len = some_length(g, p->count);
	int64_t file_stride = (int64_t)(below(g, 4) ? below(g, span / p->count + 2) : len);
	ptrdiff_t buf_stride = (ptrdiff_t)(len + below(g, 2) * GUARD);
	p->size = p->count * buf_stride;
	p->memory = allocate(p->size);
	struct pfs_strided *s = &p->strided;
	*s = (struct pfs_strided){(int64_t)below(g, span), p->memory, len, p->count, file_stride,
				  buf_stride};
	if (below(g, 3) == 0) {
		s->offset += file_stride * (int64_t)(p->count - 1);
		s->file_stride = -file_stride;
	}
	if (below(g, 3) == 0) {
		s->buf = p->memory + p->size - buf_stride;
		s->buf_stride = -buf_stride;
	}
	for (ptrdiff_t i = 0; i < (ptrdiff_t)p->count; i++)
		p->segments[i] = (struct pfs_segment){s->offset + i * s->file_stride,
						      (char *)s->buf + i * s->buf_stride, len};
}

static struct pattern make_pattern(struct generator *g)
{
	static const size_t counts[] = {4, 30, 30, 400, 1000, MAX_SEGMENTS};
	size_t limit = counts[below(g, sizeof counts / sizeof *counts)];
	struct pattern p = {.count = limit - below(g, limit / 2 + 2), .is_strided = below(g, 3) == 0};
	p.segments = allocate(p.count * sizeof *p.segments);
	/* A short span keeps some files inline. */
	(p.is_strided ? make_strided : make_list)(g, &p, below(g, 3) ? SPAN : 6000);
	fill(g, p.memory, p.size);
	return p;
}

static void write_both(struct world *w, const struct pattern *p)
{
	ssize_t want = 0;
	for (const struct pfs_segment *s = p->segments; s < p->segments + p->count; s++)
		want += pwrite(w->reference, s->buf, s->len, s->offset);
	int fd = w->writers[below(&w->g, 4) == 0];
	REQUIRE(want == (p->is_strided ? pfs_write_strided(fd, &p->strided)
				       : pfs_write_list(fd, p->segments, p->count)));
}

/* read_both also checks the memory between the segments, and that past the end of the file. */
static void read_both(struct world *w, const struct pattern *p)
{
	unsigned char *expected = memcpy(allocate(p->size), p->memory, p->size);
	ssize_t want = 0;
	for (const struct pfs_segment *s = p->segments; s < p->segments + p->count; s++)
		want += pread(w->reference, expected + ((unsigned char *)s->buf - p->memory), s->len,
			      s->offset);
	int fd = w->readers[below(&w->g, 4)];
	REQUIRE(want == (p->is_strided ? pfs_read_strided(fd, &p->strided)
				       : pfs_read_list(fd, p->segments, p->count)));
	REQUIRE(memcmp(expected, p->memory, p->size) == 0);
	free(expected);
}

/* look reads in the ordinary way, which leaves the file in that mount's caches. */
static void look(struct world *w, int fd)
{
	struct stat got;
	struct stat want;
	REQUIRE(fstat(fd, &got) == 0 && fstat(w->reference, &want) == 0);
	REQUIRE(got.st_size == want.st_size);
	size_t size = want.st_size;
	unsigned char *bytes = allocate(2 * size + 1);
	REQUIRE(pread(w->reference, bytes, size, 0) == want.st_size);
	REQUIRE(pread(fd, bytes + size, size + 1, 0) == want.st_size);
	REQUIRE(memcmp(bytes, bytes + size, size) == 0);
	free(bytes);
}

/* disturb makes a plain change, which its mount may keep in a buffer. */
static void disturb(struct world *w)
{
	int fd = w->writers[below(&w->g, 2)];
	off_t offset = (off_t)below(&w->g, below(&w->g, 2) ? SPAN : 6000);
	unsigned char bytes[5000];
	if (below(&w->g, 2)) {
		REQUIRE(ftruncate(fd, offset) == 0 && ftruncate(w->reference, offset) == 0);
		return;
	}
	fill(&w->g, bytes, sizeof bytes);
	REQUIRE(pwrite(fd, bytes, sizeof bytes, offset) == sizeof bytes);
	REQUIRE(pwrite(w->reference, bytes, sizeof bytes, offset) == sizeof bytes);
}

void run_model(char **args)
{
	struct world w = {.g = {strtoull(args[3], NULL, 10)}};
	w.writers[0] = w.readers[0] = open_file(args[0], O_RDWR | O_CREAT | O_EXCL);
	w.readers[1] = open_file(args[0], O_RDONLY);
	w.readers[2] = open_file(args[1], O_RDONLY);
	w.readers[3] = open_file(args[1], O_RDONLY);
	w.writers[1] = open_file(args[1], O_WRONLY);
	w.reference = open_file(args[2], O_RDWR | O_CREAT | O_EXCL);
	for (int64_t step = number(args[4]); step > 0; step--) {
		struct pattern p = make_pattern(&w.g);
		long before = plain_calls;
		(below(&w.g, 2) ? write_both : read_both)(&w, &p);
		w.listed += plain_calls == before && p.count > 4;
		free(p.segments);
		free(p.memory);
		if (below(&w.g, 2))
			look(&w, w.readers[below(&w.g, 4)]);
		if (below(&w.g, 3) == 0)
			disturb(&w);
	}
	for (int i = 0; i < 4; i++) {
		look(&w, w.readers[i]);
		REQUIRE(lseek(w.readers[i], 0, SEEK_CUR) == 0);
	}
	printf("%ld\n", w.listed);
}
