/*
 * libpfs reads and writes scattered data through an ordinary file descriptor. On a pfs mount it
 * sends many pieces in one request. Anywhere else it gives the same results with preadv and
 * pwritev.
 *
 * The library keeps no state, so any thread may call it, and so may the child of a fork. A function
 * that fails returns -1 and sets errno. None moves the descriptor's file offset.
 */
#ifndef PFS_H
#define PFS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A segment pairs len bytes of a file, from offset on, with the memory at buf. */
struct pfs_segment {
	int64_t offset;
	void *buf;
	size_t len;
};

/*
 * pfs_read_list fills the segments, which may come in any order, be empty or overlap in the file.
 * Their buffers must not overlap. Holes read as zeros. It returns the number of bytes that lie
 * before the end of the file, and leaves the buffers untouched from there on.
 */
ssize_t pfs_read_list(int fd, const struct pfs_segment *segments, size_t count);

/*
 * pfs_write_list writes the segments, which may come in any order, be empty or overlap: the later
 * then wins. It returns the sum of their lengths. If it fails, it may have written any of them. On
 * a descriptor with O_APPEND it fails with EINVAL.
 */
ssize_t pfs_write_list(int fd, const struct pfs_segment *segments, size_t count);

/*
 * A strided pattern stands for count segments of len bytes. Segment i is at
 * offset + i * file_stride in the file, and at buf + i * buf_stride in memory. Strides count bytes,
 * and may be zero or negative.
 */
struct pfs_strided {
	int64_t offset;
	void *buf;
	size_t len;
	size_t count;
	int64_t file_stride;
	ptrdiff_t buf_stride;
};

/* These are the list calls for such a pattern. They never make the list. */
ssize_t pfs_read_strided(int fd, const struct pfs_strided *pattern);
ssize_t pfs_write_strided(int fd, const struct pfs_strided *pattern);

/*
 * pfs_has_lists returns 1 if fd is a file on a pfs mount that takes lists, and 0 if the calls above
 * would use preadv and pwritev on it.
 */
int pfs_has_lists(int fd);

/* A layout says how a file is spread over the I/O servers. A field that is 0 is not set. */
struct pfs_layout {
	int64_t stripe_size;
	int32_t stripe_count;
	int32_t copies;
};

/*
 * pfs_get_layout gives the layout of a file, or the fields that a folder sets for its new files.
 * pfs_set_layout changes the fields that are set, on a folder or on a file that has not been
 * written. Outside a pfs mount, all four functions fail with ENOTSUP.
 */
int pfs_get_layout(int fd, struct pfs_layout *layout);
int pfs_set_layout(int fd, const struct pfs_layout *layout);

/*
 * These do the same for all the fields, as text such as "stripe_size=4M servers=3,1".
 * pfs_get_layout_text returns the text's length. It fails with ERANGE unless size leaves room for
 * a NUL after it. If size is 0, it only returns the length.
 */
ssize_t pfs_get_layout_text(int fd, char *text, size_t size);
int pfs_set_layout_text(int fd, const char *text);

/* A server describes an I/O server. The sizes are bytes of its disk. */
struct pfs_server {
	uint32_t id;
	/* A server that is draining takes no new files, so a layout can't name it. */
	uint16_t up, draining;
	int64_t total, used, available;
	/* addr is the host:port that clients dial. */
	char addr[272];
	char failure_domain[272];
	/* These are zeros, until a later release gives them a meaning. */
	char reserved[192];
};

/*
 * pfs_list_servers describes the I/O servers of the cluster that fd lies in, sorted by id. It fills
 * at most max entries, and returns the number of servers, which may be larger. It fails with
 * ENOTSUP unless the mount takes lists.
 */
ssize_t pfs_list_servers(int fd, struct pfs_server *servers, size_t max);

#ifdef __cplusplus
}
#endif

#endif
