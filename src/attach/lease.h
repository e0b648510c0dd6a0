/*
 * Keeps a file from changing under its probes. The kernel puts a breakpoint at a probe's offset in
 * whatever the file holds, so a writer is held up until the probes are gone.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/stat.h>

/*
 * The thread that took a lease gets this when a writer waits. It resumes a suspended process, whose
 * probes would otherwise still be there when the kernel tires of waiting and lets the writer in.
 */
#define LEASE_SIGNAL SIGCONT

struct lease {
	int fd;
	/* Where the kernel grants no lease, this tells of a write once it has begun. Else -1. */
	int watch_fd;
	bool is_granted;
};

/*
 * Fails with -EAGAIN if the file of FD is open for writing, or is no longer as PLANNED; else with
 * another negative errno. After a failure there is nothing to release.
 */
int lease_take(struct lease *lease, int fd, const struct stat *planned);
bool lease_is_broken(const struct lease *lease);
/* Lets a waiting writer go on. */
void lease_release(struct lease *lease);

bool file_is_being_written(int fd);
