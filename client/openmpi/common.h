/* What fs/pfs and fbtl/pfs share. Each has a copy, so that either works without the other. */
#ifndef PFS_OMPI_COMMON_H
#define PFS_OMPI_COMMON_H

/* Open MPI's configuration has to come before any other header. */
#include "ompi_config.h"

#include "ompi/mca/common/ompio/common_ompio.h"

#include <stdbool.h>

#if !(OMPI_MAJOR_VERSION == 4 && OMPI_MINOR_VERSION == 1) && OMPI_MAJOR_VERSION != 5
#error "The components need Open MPI 4.1 or 5."
#endif

/* Open MPI 4.1.3 put f_fullfilename in the middle of a file's structure. */
#define HAS_FULL_NAME (OMPI_MAJOR_VERSION > 4 || OMPI_RELEASE_VERSION >= 3)

#define EXPORTED __attribute__((visibility("default")))

/* A component that fits the filesystem asks for 50, and fbtl/posix does so on any FUSE mount. */
enum { PRIORITY = 60 };

/* choose.c */

/* check_version is a component's init_query. It declines an Open MPI that it does not fit. */
int check_version(bool progress_threads, bool mpi_threads);

/* all_on_pfs reports whether the file is, or would be made, on pfs for every rank. Collective. */
bool all_on_pfs(const ompio_file_t *fh);

/* without_prefix skips "ufs:" or "pfs:", with which programs choose a driver of ROMIO. */
const char *without_prefix(const char *name);

/* common.c */

/* error_class turns an errno, or 0, into an MPI error class. */
int error_class(int error);

/* agree returns the largest of the ranks' values, so an error class if any has one. Collective. */
int agree(const ompio_file_t *fh, int value);

/* get_hint copies the value of a hint that the file was opened with, if there is one. */
bool get_hint(const ompio_file_t *fh, const char *key, char value[MPI_MAX_INFO_VAL + 1]);

/* report sets what MPI_File_get_info gives for a key. */
void report(const ompio_file_t *fh, const char *key, const char *value);

#endif
