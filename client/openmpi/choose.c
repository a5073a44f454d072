/* Which files the components take. */
#include "common.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define TEXT(number) #number
#define SERIES(major, minor) "Open MPI v" TEXT(major) "." TEXT(minor) "."

static bool has_full_name(const char *release)
{
	return OPAL_MAJOR_VERSION > 4 || strtol(release, NULL, 10) >= 3;
}

/*
 * Every Open MPI looks in ~/.openmpi/components, and would load what was built for another's
 * structures. Those differ between series, and with options such as --enable-debug.
 */
int check_version(bool progress_threads, bool mpi_threads)
{
	(void)progress_threads;
	(void)mpi_threads;
	static const char built[] = SERIES(OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION);
	char running[MPI_MAX_LIBRARY_VERSION_STRING] = "";
	int length = 0;
	PMPI_Get_library_version(running, &length);
	bool fits = strncmp(running, built, strlen(built)) == 0 &&
		    has_full_name(running + strlen(built)) == HAS_FULL_NAME &&
		    OBJ_CLASS(opal_convertor_t)->cls_sizeof == sizeof(opal_convertor_t) &&
		    OBJ_CLASS(ompi_request_t)->cls_sizeof == sizeof(ompi_request_t);
	return fits ? OMPI_SUCCESS : OMPI_ERR_NOT_AVAILABLE;
}

const char *without_prefix(const char *name)
{
	bool prefixed = strncasecmp(name, "ufs:", 4) == 0 || strncasecmp(name, "pfs:", 4) == 0;
	return prefixed && access(name, F_OK) != 0 ? name + 4 : name;
}

/* A line of mountinfo has the device as its third field, and the type after a lone dash. */
static bool is_pfs(dev_t device)
{
	FILE *mounts = fopen("/proc/self/mountinfo", "re");
	if (!mounts)
		return false;
	char wanted[32];
	(void)snprintf(wanted, sizeof wanted, "%u:%u", major(device), minor(device));
	char *line = NULL;
	size_t size = 0;
	bool found = false;
	while (!found && getline(&line, &size, mounts) > 0) {
		char field[sizeof wanted];
		found = sscanf(line, "%*s %*s %31s", field) == 1 && strcmp(field, wanted) == 0 &&
			strstr(line, " - fuse.pfs ");
	}
	free(line);
	(void)fclose(mounts);
	return found;
}

/* A stat of a file could ask all its servers for its size, on pfs and on Lustre alike. */
static bool device_of(const char *path, dev_t *device)
{
	struct statx status;
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &status) != 0)
		return false;
	*device = makedev(status.stx_dev_major, status.stx_dev_minor);
	return true;
}

/* find_device gives the device of a file, or of the folder in which open would create it. */
static bool find_device(const char *name, dev_t *device)
{
	enum { MAX_LINKS = 40 };
	char path[PATH_MAX];
	if (snprintf(path, sizeof path, "%s", name) >= PATH_MAX)
		return false;
	for (int links = 0; !device_of(path, device); links++) {
		char *slash = strrchr(path, '/');
		size_t folder = slash ? (size_t)(slash + 1 - path) : 0;
		char target[PATH_MAX];
		ssize_t length = readlink(path, target, sizeof target - 1);
		if (length < 0) {
			path[folder] = '\0';
			return device_of(slash ? path : ".", device);
		}
		/* open follows a link that leads nowhere, and creates its target. */
		target[length] = '\0';
		if (target[0] == '/')
			folder = 0;
		if (links == MAX_LINKS || folder + (size_t)length >= sizeof path)
			return false;
		memcpy(path + folder, target, (size_t)length + 1);
	}
	return true;
}

bool all_on_pfs(const ompio_file_t *fh)
{
	/* A user's file has a copy of its communicator. This is a scratch file of sharedfp. */
	if (fh->f_comm == MPI_COMM_SELF)
		return false;
	dev_t device = 0;
	bool here = find_device(without_prefix(fh->f_filename), &device) && is_pfs(device);
	/* MPI_File_delete has no communicator. */
	if (fh->f_comm == MPI_COMM_NULL)
		return here;
	return agree(fh, !here) == 0;
}
