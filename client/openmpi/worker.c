/* The thread behind a file's nonblocking calls. It starts with the first, and never calls MPI. */
#include "fbtl.h"

#include <signal.h>

void worker_init(struct worker *worker)
{
	*worker = (struct worker){0};
	pthread_mutex_init(&worker->mutex, NULL);
	pthread_cond_init(&worker->changed, NULL);
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	pthread_mutex_lock(&worker->mutex);
	while (worker->first || !worker->stopping) {
		struct list *list = worker->first;
		if (!list) {
			pthread_cond_wait(&worker->changed, &worker->mutex);
			continue;
		}
		pthread_mutex_unlock(&worker->mutex);
		move_list(list);
		pthread_mutex_lock(&worker->mutex);
		worker->first = list->next;
		/* From here on, the list's request may free it. */
		list->done = true;
		pthread_cond_broadcast(&worker->changed);
	}
	pthread_mutex_unlock(&worker->mutex);
	return NULL;
}

/* The program's signals are for its own threads. */
static bool start(struct worker *worker)
{
	sigset_t all;
	sigset_t before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int error = pthread_create(&worker->thread, NULL, work, worker);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error == 0;
}

bool worker_add(struct worker *worker, struct list *list)
{
	pthread_mutex_lock(&worker->mutex);
	worker->started = worker->started || start(worker);
	bool added = worker->started;
	if (added) {
		list->worker = worker;
		*(worker->first ? &worker->last->next : &worker->first) = list;
		worker->last = list;
		pthread_cond_broadcast(&worker->changed);
	}
	pthread_mutex_unlock(&worker->mutex);
	return added;
}

void worker_wait(struct worker *worker, const struct list *list)
{
	pthread_mutex_lock(&worker->mutex);
	while (list ? !list->done : worker->first != NULL)
		pthread_cond_wait(&worker->changed, &worker->mutex);
	pthread_mutex_unlock(&worker->mutex);
}

void worker_destroy(struct worker *worker)
{
	pthread_mutex_lock(&worker->mutex);
	worker->stopping = true;
	pthread_cond_broadcast(&worker->changed);
	pthread_mutex_unlock(&worker->mutex);
	if (worker->started)
		pthread_join(worker->thread, NULL);
	pthread_cond_destroy(&worker->changed);
	pthread_mutex_destroy(&worker->mutex);
}
