/* Striping hints become a layout, and the layout becomes hints again. */
#include "hints.h"

#include "ompi/mca/fs/base/base.h"
#include "opal/util/output.h"

#include <errno.h>
#include <inttypes.h>
#include <pfs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STRIPE_ALIGNMENT = 4096, MAX_STRIPE_SIZE = 1 << 30, MAX_STRIPE_COUNT = 256 };

/* A hint has the standard's name, and the one that OMPIO has for it on other filesystems. */
static const char *const size_names[] = {"striping_unit", "stripe_size"};
static const char *const count_names[] = {"striping_factor", "stripe_width"};

#define say(...) opal_output_verbose(1, ompi_fs_base_framework.framework_output, __VA_ARGS__)

/* number returns the value of a hint, or 0 if it has none that is a number. */
static int64_t number(const ompio_file_t *fh, const char *const names[2])
{
	for (int i = 0; i < 2; i++) {
		char text[MPI_MAX_INFO_VAL + 1];
		if (!get_hint(fh, names[i], text))
			continue;
		char *end = NULL;
		int64_t value = strtoll(text, &end, 10);
		if (end != text && end[strspn(end, " ")] == '\0')
			return value;
		say("fs/pfs: %s: ignoring %s=%s, which is not a number", fh->f_filename, names[i],
		    text);
	}
	return 0;
}

static void set_stripe_size(const ompio_file_t *fh, int64_t size)
{
	size = OMPIO_MIN(size, MAX_STRIPE_SIZE);
	size += -size & (STRIPE_ALIGNMENT - 1);
	if (pfs_set_layout(fh->fd, &(struct pfs_layout){.stripe_size = size}) != 0)
		say("fs/pfs: %s: ignoring the stripe size: %s", fh->f_filename, strerror(errno));
}

static void set_stripe_count(const ompio_file_t *fh, int64_t count)
{
	ssize_t servers = pfs_list_servers(fh->fd, NULL, 0);
	if (servers > 0)
		count = OMPIO_MIN(count, servers);
	struct pfs_layout layout = {.stripe_count = (int32_t)OMPIO_MIN(count, MAX_STRIPE_COUNT)};
	/* Not every server may take new files. */
	while (pfs_set_layout(fh->fd, &layout) != 0) {
		if (errno != ERANGE || --layout.stripe_count == 0) {
			say("fs/pfs: %s: ignoring the stripe count: %s", fh->f_filename,
			    strerror(errno));
			return;
		}
	}
}

/* The fields are set one by one, so that a refusal of one leaves the other. */
void apply_hints(const ompio_file_t *fh)
{
	int64_t size = number(fh, size_names);
	if (size > 0)
		set_stripe_size(fh, size);
	/* As on Lustre, -1 asks for all servers. */
	int64_t count = number(fh, count_names);
	if (count > 0 || count == -1)
		set_stripe_count(fh, count > 0 ? count : MAX_STRIPE_COUNT);
}

static void report_number(const ompio_file_t *fh, const char *const names[2], int64_t value)
{
	char text[MPI_MAX_INFO_VAL + 1];
	bool has_other_name = get_hint(fh, names[1], text);
	(void)snprintf(text, sizeof text, "%" PRId64, value);
	report(fh, names[0], text);
	if (has_other_name)
		report(fh, names[1], text);
}

/* A job may have turned fbtl/pfs off, and a mount of the first release takes no lists. */
static bool all_send_lists(const ompio_file_t *fh)
{
	bool here = strcmp(fh->f_fbtl_component->mca_component_name, "pfs") == 0 &&
		    pfs_has_lists(fh->fd) == 1;
	return agree(fh, !here) == 0;
}

void report_layout(ompio_file_t *fh)
{
	struct pfs_layout layout = {0};
	if (fh->f_rank == OMPIO_ROOT && pfs_get_layout(fh->fd, &layout) != 0)
		say("fs/pfs: %s: can't get the layout: %s", fh->f_filename, strerror(errno));
	int64_t fields[] = {layout.stripe_size, layout.stripe_count};
	PMPI_Bcast(fields, 2, MPI_INT64_T, OMPIO_ROOT, fh->f_comm);
	fh->f_stripe_size = (size_t)fields[0];
	fh->f_stripe_count = (int)OMPIO_MAX(fields[1], 1);
	report_number(fh, size_names, fields[0]);
	report_number(fh, count_names, fields[1]);
	const char *lists = all_send_lists(fh) ? "true" : "false";
	report(fh, "pfs_lists", lists);
	if (fh->f_rank == OMPIO_ROOT)
		say("fs/pfs: %s: pfs_lists %s, striping_unit %zu, striping_factor %d",
		    fh->f_filename, lists, fh->f_stripe_size, fh->f_stripe_count);
}
