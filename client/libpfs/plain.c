#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "plain.h"

#include <errno.h>
#include <sys/uio.h>

/* This is as many as Linux passes to a mount in one request. */
enum { MAX_VECTORS = 256 };

/* A stretch is bytes of the file that follow each other. */
struct stretch {
	int64_t offset;
	size_t len;
	int count;
	struct iovec vectors[MAX_VECTORS];
};

/* gather takes segments off the front of a slice, for as long as they continue the stretch. */
static void gather(struct stretch *s, struct pfs_slice *slice)
{
	const char *memory_end = NULL;
	for (s->len = 0, s->count = 0; slice->first < slice->end; slice->first++) {
		struct pfs_segment next = pfs_pattern_at(slice->pattern, slice->first);
		if (next.len == 0)
			continue;
		if (s->count == 0)
			s->offset = next.offset;
		else if (next.offset != s->offset + (int64_t)s->len)
			return;
		if (s->count > 0 && next.buf == memory_end)
			s->vectors[s->count - 1].iov_len += next.len;
		else if (s->count < MAX_VECTORS)
			s->vectors[s->count++] = (struct iovec){next.buf, next.len};
		else
			return;
		s->len += next.len;
		memory_end = (char *)next.buf + next.len;
	}
}

/* skip takes n bytes off the front of a stretch's vectors, and returns the first that is left. */
static int skip(struct stretch *s, int first, size_t n)
{
	for (; first < s->count && n >= s->vectors[first].iov_len; first++)
		n -= s->vectors[first].iov_len;
	if (first < s->count) {
		s->vectors[first].iov_base = (char *)s->vectors[first].iov_base + n;
		s->vectors[first].iov_len -= n;
	}
	return first;
}

/* A short count is not yet the end of the file: Linux moves at most 2 GiB in one call. */
static ssize_t move(int fd, enum pfs_direction direction, struct stretch *s)
{
	ssize_t done = 0;
	for (int first = 0; first < s->count;) {
		const struct iovec *rest = s->vectors + first;
		ssize_t n = direction == PFS_READ
				    ? preadv(fd, rest, s->count - first, s->offset + done)
				    : pwritev(fd, rest, s->count - first, s->offset + done);
		if (n < 0 && errno == EINTR)
			continue;
		if (n == 0 && direction == PFS_READ)
			break;
		if (n == 0)
			errno = EIO;
		if (n <= 0)
			return -1;
		done += n;
		first = skip(s, first, n);
	}
	return done;
}

ssize_t pfs_plain_move(int fd, enum pfs_direction direction, struct pfs_slice slice)
{
	ssize_t total = 0;
	while (slice.first < slice.end) {
		struct stretch s;
		gather(&s, &slice);
		ssize_t n = move(fd, direction, &s);
		if (n < 0)
			return -1;
		total += n;
	}
	return total;
}
