/* Single calls, whose results go to standard output for a Go test to judge. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

static bool reported_failure(ssize_t result)
{
	if (result < 0)
		printf("errno %d", errno);
	return result < 0;
}

/* A file is a path to open, or else a number: that of a descriptor which is open already. */
static int descriptor(const char *file, int flags)
{
	return file[0] == '/' ? open_file(file, flags) : (int)number(file);
}

/*
 * strided read|write|write-sync FILE OFFSET LEN STRIDE COUNT LETTER: writes that letter. It prints
 * the result, how many bytes in memory are then that letter, and the way that they took.
 */
void run_strided(char **args)
{
	bool writes = strcmp(args[0], "read") != 0;
	int syncs = strcmp(args[0], "write-sync") == 0 ? O_SYNC : 0;
	int fd = descriptor(args[1], writes ? O_WRONLY | O_CREAT | syncs : O_RDONLY);
	struct pfs_strided s = {.offset = number(args[2]), .file_stride = number(args[4])};
	s.buf_stride = number(args[3]);
	s.len = s.buf_stride;
	s.count = number(args[5]);
	char *bytes = s.buf = memset(allocate(s.len * s.count), writes ? *args[6] : 0, s.len * s.count);
	ssize_t n = writes ? pfs_write_strided(fd, &s) : pfs_read_strided(fd, &s);
	size_t letters = 0;
	for (size_t i = 0; i < s.len * s.count; i++)
		letters += bytes[i] == *args[6];
	if (!reported_failure(n))
		printf("%zd bytes, %zu of %s", n, letters, args[6]);
	printf(", %s", plain_calls == 0 ? "as a list" : "plainly");
	if (n > 0 && plain_calls == 0 && xattr_calls == 0)
		printf(" through the node");
	REQUIRE(plain_calls > 0 || pfs_has_lists(fd) == 1);
	free(bytes);
}

/* layout FILE SIZE COUNT TEXT: sets the layout in both forms, and prints it in both. */
void run_layout(char **args)
{
	int fd = descriptor(args[0], O_RDONLY);
	struct pfs_layout layout = {number(args[1]), (int32_t)number(args[2]), 0};
	if (reported_failure(pfs_set_layout(fd, &layout)) ||
	    reported_failure(pfs_set_layout_text(fd, args[3])))
		return;
	ssize_t len = pfs_get_layout_text(fd, NULL, 0);
	REQUIRE(len >= 0 && pfs_get_layout(fd, &layout) == 0);
	char *text = allocate(len + 1);
	REQUIRE(len == 0 || (pfs_get_layout_text(fd, text, len) == -1 && errno == ERANGE));
	REQUIRE(pfs_get_layout_text(fd, text, len + 1) == len);
	printf("%" PRId64 " %" PRId32 " %" PRId32 ": %s", layout.stripe_size, layout.stripe_count,
	       layout.copies, text);
	free(text);
}

/* servers FILE MAX: prints the number of servers, and then the first MAX. */
void run_servers(char **args)
{
	size_t max = number(args[1]);
	struct pfs_server *servers = allocate(max * sizeof *servers);
	ssize_t count = pfs_list_servers(descriptor(args[0], O_RDONLY), servers, max);
	if (!reported_failure(count))
		printf("%zd", count);
	for (ssize_t i = 0; i < count && i < (ssize_t)max; i++) {
		const struct pfs_server *s = &servers[i];
		REQUIRE(s->total > 0 && s->used + s->available <= s->total);
		printf("; %" PRIu32 " %s %s up=%d draining=%d", s->id, s->addr, s->failure_domain, s->up,
		       s->draining);
	}
	free(servers);
}
