#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "carrier.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "protocol.h"

struct pfs_carrier pfs_carrier_of(int file, enum pfs_direction direction)
{
	return (struct pfs_carrier){.file = file, .direction = direction, .node = -1};
}

/* path_beside gives the path of a name in the folder that a file was last seen in. */
static bool path_beside(int file, const char *name, char buf[PATH_MAX])
{
	char link[32];
	(void)snprintf(link, sizeof link, "/proc/self/fd/%d", file);
	ssize_t len = readlink(link, buf, PATH_MAX);
	char *slash = len > 0 ? memrchr(buf, '/', len) : NULL;
	if (!slash)
		return false;
	size_t room = buf + PATH_MAX - slash;
	return (size_t)snprintf(slash, room, "/%s", name) < room;
}

/* The folder's path may lead somewhere else by now, where anybody could have made that name. */
static bool is_node_of(int node, int file)
{
	struct statx a;
	struct statx b;
	return statx(node, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &a) == 0 &&
	       statx(file, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &b) == 0 &&
	       a.stx_dev_major == b.stx_dev_major && a.stx_dev_minor == b.stx_dev_minor &&
	       a.stx_ino == PFS_NODE_INO;
}

/* The node's offsets would pass any limit on the size of files, and earn the process a signal. */
static bool has_size_limit(void)
{
	struct rlimit limit;
	return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

void pfs_carrier_seek_node(struct pfs_carrier *carrier, const char *name)
{
	if (carrier->sought)
		return;
	carrier->sought = true;
	bool writes = carrier->direction == PFS_WRITE;
	char path[PATH_MAX];
	if ((writes && has_size_limit()) || !path_beside(carrier->file, name, path))
		return;
	int node = open(path, (writes ? O_WRONLY : O_RDONLY) | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (node >= 0 && is_node_of(node, carrier->file))
		carrier->node = node;
	else if (node >= 0)
		(void)close(node);
}

static bool carry_in_xattr(const struct pfs_carrier *carrier, uint64_t token, char *bytes,
			   size_t len)
{
	char name[sizeof PFS_XATTR_LIST + 16];
	(void)snprintf(name, sizeof name, PFS_XATTR_LIST "%016" PRIx64, token);
	for (size_t done = 0; done < len; done += PFS_MAX_XATTR) {
		size_t n = len - done < PFS_MAX_XATTR ? len - done : PFS_MAX_XATTR;
		if (carrier->direction == PFS_WRITE
			    ? fsetxattr(carrier->file, name, bytes + done, n, 0) != 0
			    : fgetxattr(carrier->file, name, bytes + done, n) != (ssize_t)n)
			return false;
	}
	return true;
}

bool pfs_carry(const struct pfs_carrier *carrier, uint64_t token, void *bytes, size_t len)
{
	if (carrier->node < 0)
		return carry_in_xattr(carrier, token, bytes, len);
	if (carrier->direction == PFS_WRITE)
		return pwrite(carrier->node, bytes, len, (off_t)token) == (ssize_t)len;
	return pread(carrier->node, bytes, len, (off_t)token) == (ssize_t)len;
}

void pfs_carrier_close(const struct pfs_carrier *carrier)
{
	if (carrier->node >= 0)
		(void)close(carrier->node);
}
