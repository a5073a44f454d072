/* What OMPIO calls in fbtl/pfs. */
#include "fbtl.h"

#include "ompi/mca/common/ompio/common_ompio_request.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* outcome is what OMPIO is told of an errno. A call gets it instead, and reports it at its end. */
static int outcome(struct call *call, int error)
{
	if (call && call->error == 0)
		call->error = error;
	return call ? MPI_SUCCESS : error_class(error);
}

static ssize_t move(ompio_file_t *fh, bool writes)
{
	struct file *file = file_of(fh);
	struct list *list = new_list(file, writes);
	int error = ENOMEM;
	size_t moved = 0;
	if (list) {
		if (list->call && list->call->together)
			move_list_together(list);
		else
			move_list_now(file, list);
		error = list->error;
		moved = list->moved;
		free(list);
	}
	return outcome(current_call(file), error) == MPI_SUCCESS ? (ssize_t)moved : OMPI_ERROR;
}

static bool progress(mca_ompio_request_t *request)
{
	const struct list *list = request->req_data;
	if (!list->done)
		return false;
	MPI_Status *status = &request->req_ompi.req_status;
	status->MPI_ERROR = list->call ? MPI_SUCCESS : error_class(list->error);
	status->_ucount = list->moved;
	return true;
}

/* MPI_Request_free may come before the list is done. */
static void request_free(mca_ompio_request_t *request)
{
	struct list *list = request->req_data;
	if (!list->done)
		worker_wait(list->worker, list);
	free(list);
	request->req_data = NULL;
}

/* OMPIO ignores what this returns, so the request carries every error. */
static ssize_t begin_move(ompio_file_t *fh, ompi_request_t *request, bool writes)
{
	struct file *file = file_of(fh);
	/* MPI_Wait finds the error handler here, and OMPIO leaves it unset. */
	request->req_mpi_object.file = fh->f_fh;
	struct list *list = new_list(file, writes);
	if (!list) {
		request->req_status.MPI_ERROR = outcome(current_call(file), ENOMEM);
		request->req_status._ucount = 0;
		return ompi_request_complete(request, true);
	}
	if (fh->f_atomicity || !worker_add(&file->worker, list)) {
		move_list_now(file, list);
		list->done = true;
	} else if (list->call) {
		list->call->queued = true;
	}
	mca_ompio_request_t *own = (mca_ompio_request_t *)request;
	own->req_data = list;
	own->req_free_fn = request_free;
	/* Another thread may be making progress. */
	__atomic_store_n(&own->req_progress_fn, &progress, __ATOMIC_RELEASE);
	return OMPI_SUCCESS;
}

static ssize_t read_pieces(ompio_file_t *fh)
{
	return move(fh, false);
}

static ssize_t write_pieces(ompio_file_t *fh)
{
	return move(fh, true);
}

static ssize_t begin_read(ompio_file_t *fh, ompi_request_t *request)
{
	return begin_move(fh, request, false);
}

static ssize_t begin_write(ompio_file_t *fh, ompi_request_t *request)
{
	return begin_move(fh, request, true);
}

#if OMPI_MAJOR_VERSION >= 5
static bool check_atomicity(ompio_file_t *fh)
{
	(void)fh;
	return true;
}
#endif

static int module_finalize(ompio_file_t *fh)
{
	struct file *file = file_of(fh);
	worker_destroy(&file->worker);
	pthread_mutex_destroy(&file->locking);
	free(file->image);
	free(file);
	fh->f_fbtl = NULL;
	return OMPI_SUCCESS;
}

/* OMPIO has no place for an fbtl's state, so each file gets a module of its own. */
static int module_init(ompio_file_t *fh)
{
	struct file *file = malloc(sizeof *file);
	if (!file)
		return OMPI_ERR_OUT_OF_RESOURCE;
	*file = (struct file){.module = *fh->f_fbtl, .fh = fh, .large_end = INT64_MAX};
	file->module.fbtl_module_finalize = module_finalize;
	pthread_mutex_init(&file->locking, NULL);
	worker_init(&file->worker);
	io_calls *calls = &fh->f_fh->f_io_selected_module.v2_0_0;
	file->ompio = *calls;
	wrap_independent(calls);
	wrap_collective(calls);
	fh->f_fbtl = &file->module;
	return OMPI_SUCCESS;
}

static mca_fbtl_base_module_t module = {
	.fbtl_module_init = module_init,
	.fbtl_preadv = read_pieces,
	.fbtl_ipreadv = begin_read,
	.fbtl_pwritev = write_pieces,
	.fbtl_ipwritev = begin_write,
	.fbtl_progress = progress,
	.fbtl_request_free = request_free,
#if OMPI_MAJOR_VERSION >= 5
	.fbtl_check_atomicity = check_atomicity,
#endif
};

static mca_fbtl_base_module_t *file_query(ompio_file_t *fh, int *priority)
{
	*priority = PRIORITY;
	bool agreed = strcmp(fh->f_fs_component->mca_component_name, "pfs") == 0;
	return agreed || all_on_pfs(fh) ? &module : NULL;
}

EXPORTED mca_fbtl_base_component_t mca_fbtl_pfs_component = {
	.fbtlm_version = {
		MCA_FBTL_BASE_VERSION_2_0_0,
		.mca_component_name = "pfs",
		MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
				      OMPI_RELEASE_VERSION),
	},
	.fbtlm_init_query = check_version,
	.fbtlm_file_query = file_query,
};
