/* The mount lists its servers a page at a time, each as a struct pfs_server. */
#define _GNU_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>

#include "pfs.h"
#include "protocol.h"

_Static_assert(sizeof(struct pfs_server) == 768, "a server must be the same for every compiler");

/* read_page returns the number of servers that follow an id, as far as they fit, or -1. */
static ssize_t read_page(int fd, uint32_t after, struct pfs_server *page)
{
	char name[sizeof PFS_XATTR_SERVERS + 10];
	(void)snprintf(name, sizeof name, PFS_XATTR_SERVERS "%" PRIu32, after);
	ssize_t len = fgetxattr(fd, name, page, PFS_MAX_XATTR);
	if (len < 0 && (errno == ENODATA || errno == ENOSYS))
		errno = ENOTSUP;
	return len < 0 ? -1 : len / (ssize_t)sizeof *page;
}

ssize_t pfs_list_servers(int fd, struct pfs_server *servers, size_t max)
{
	if (max > 0 && !servers) {
		errno = EFAULT;
		return -1;
	}
	struct pfs_server *page = malloc(PFS_MAX_XATTR);
	if (!page)
		return -1;
	size_t total = 0;
	ssize_t count = 0;
	for (uint32_t last = 0; (count = read_page(fd, last, page)) > 0;) {
		for (ssize_t i = 0; i < count; i++, total++) {
			if (total < max)
				servers[total] = page[i];
			last = page[i].id;
		}
	}
	int error = errno;
	free(page);
	errno = error;
	return count < 0 ? -1 : (ssize_t)total;
}
