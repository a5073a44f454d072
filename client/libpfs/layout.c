/* Layouts are the extended attribute that docs/layouts.md describes. */
#define _GNU_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "pfs.h"
#include "protocol.h"

/* Another filesystem would store a layout like any attribute, and so seem to have taken it. */
static bool on_mount(int fd)
{
	if (fgetxattr(fd, PFS_XATTR_KEY_FILE, NULL, 0) >= 0)
		return true;
	if (errno == ENODATA || errno == ENOSYS)
		errno = ENOTSUP;
	return false;
}

static int fail(int error)
{
	errno = error;
	return -1;
}

ssize_t pfs_get_layout_text(int fd, char *text, size_t size)
{
	if (size > 0 && !text)
		return fail(EFAULT);
	if (!on_mount(fd))
		return -1;
	ssize_t len = fgetxattr(fd, PFS_XATTR_LAYOUT, text, size);
	if (len < 0 || size == 0)
		return len;
	if ((size_t)len == size)
		return fail(ERANGE);
	text[len] = '\0';
	return len;
}

int pfs_set_layout_text(int fd, const char *text)
{
	if (!text)
		return fail(EFAULT);
	return on_mount(fd) ? fsetxattr(fd, PFS_XATTR_LAYOUT, text, strlen(text), 0) : -1;
}

/* field returns the number after a key such as " copies=", or 0. A size may have a binary unit. */
static int64_t field(const char *text, const char *key)
{
	static const char units[] = "KMG";
	const char *found = strstr(text, key);
	if (!found)
		return 0;
	char *end = NULL;
	int64_t n = strtoll(found + strlen(key), &end, 10);
	const char *unit = memchr(units, *end, sizeof units - 1);
	return unit ? n << 10 * (unit - units + 1) : n;
}

int pfs_get_layout(int fd, struct pfs_layout *layout)
{
	if (!layout)
		return fail(EFAULT);
	char *text = malloc(1 + PFS_MAX_XATTR);
	if (!text)
		return -1;
	text[0] = ' '; /* so that every key follows a space */
	int error = pfs_get_layout_text(fd, text + 1, PFS_MAX_XATTR) < 0 ? errno : 0;
	if (error == 0)
		*layout = (struct pfs_layout){
			.stripe_size = field(text, " stripe_size="),
			.stripe_count = (int32_t)field(text, " stripe_count="),
			.copies = (int32_t)field(text, " copies="),
		};
	free(text);
	return error == 0 ? 0 : fail(error);
}

/* Three keys and their numbers fit in this. */
enum { MAX_TEXT = 128 };

static void append(char text[MAX_TEXT], const char *key, int64_t value)
{
	size_t len = strlen(text);
	if (value != 0)
		(void)snprintf(text + len, MAX_TEXT - len, " %s=%" PRId64, key, value);
}

int pfs_set_layout(int fd, const struct pfs_layout *layout)
{
	if (!layout)
		return fail(EFAULT);
	char text[MAX_TEXT] = "";
	append(text, "stripe_size", layout->stripe_size);
	append(text, "stripe_count", layout->stripe_count);
	append(text, "copies", layout->copies);
	return pfs_set_layout_text(fd, text);
}
