#ifndef PFS_OMPI_HINTS_H
#define PFS_OMPI_HINTS_H

#include "common.h"

/* apply_hints gives a new file what it can of the layout that its hints ask for. */
void apply_hints(const ompio_file_t *fh);

/* report_layout tells OMPIO and MPI_File_get_info how the file is really used. Collective. */
void report_layout(ompio_file_t *fh);

#endif
