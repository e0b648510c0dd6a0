#include "os/mutex.h"

#include <dirent.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/uio.h>

#include "os/files.h"
#include "os/process.h"

/* The lock word of an ordinary mutex that has waiters. */
#define CONTENDED 2

/* The id that THREAD has in its own pid namespace, or 0. */
static pid_t own_id_of(pid_t thread)
{
	char status[4096];

	read_kernel_text(status, sizeof(status), "/proc/%d/status", thread);

	const char *line = strstr(status, "\nNSpid:");
	const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n")) : NULL;

	return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

/* The thread of WAITER's process that knows itself as ID, or 0. */
static pid_t sibling_known_as(pid_t waiter, pid_t id)
{
	const struct process_status process = process_status_of(waiter);

	if (!process.nested)
		return process.pid && process_status_of(id).pid == process.pid ? id : 0;

	auto_free char *path = xasprintf("/proc/%d/task", waiter);
	DIR *tasks = opendir(path);
	pid_t found = 0;

	for (const struct dirent *task; tasks && !found && (task = readdir(tasks));) {
		const pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);

		found = thread && own_id_of(thread) == id ? thread : 0;
	}
	if (tasks)
		closedir(tasks);
	return found;
}

pid_t mutex_holder(pid_t waiter, uint64_t address)
{
	struct __pthread_mutex_s mutex;
	const struct iovec here = {&mutex, sizeof(mutex)};
	const struct iovec there = {(void *)address, sizeof(mutex)};

	if (process_vm_readv(waiter, &here, 1, &there, 1, 0) != sizeof(mutex) ||
	    mutex.__owner <= 0 || !mutex.__nusers)
		return 0;
	/* A robust or a priority-inheriting one has its owner in the lock word too. */
	if (mutex.__lock != CONTENDED && (mutex.__lock & FUTEX_TID_MASK) != mutex.__owner)
		return 0;
	return sibling_known_as(waiter, mutex.__owner);
}
