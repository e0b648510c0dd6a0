#include "attach/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>

#include "os/clock.h"
#include "base/memory.h"
#include "os/files.h"
#include "elf/identity.h"

/* Without a lease, a file counts as written once it has been left alone for so long. */
#define SETTLING_NS (200 * NS_PER_MS)

static int signal_this_thread(int fd)
{
	const struct f_owner_ex owner = {F_OWNER_TID, gettid()};

	return fcntl(fd, F_SETOWN_EX, &owner) || fcntl(fd, F_SETSIG, LEASE_SIGNAL) ? -errno : 0;
}

static int watch(struct lease *lease, const char *path)
{
	lease->watch_fd = inotify_init1(IN_CLOEXEC);
	if (lease->watch_fd < 0 || fcntl(lease->watch_fd, F_SETFL, O_ASYNC) ||
	    signal_this_thread(lease->watch_fd) ||
	    inotify_add_watch(lease->watch_fd, path, IN_MODIFY | IN_ONESHOT) < 0)
		return -errno;
	return 0;
}

int lease_take(struct lease *lease, int fd, const struct stat *planned)
{
	auto_free char *path = xasprintf("/proc/self/fd/%d", fd);
	struct stat now;

	/* A lease belongs to one opening of the file. */
	*lease = (struct lease){.fd = untrusted_open(path), .watch_fd = -1};

	int status = lease->fd < 0 ? lease->fd : signal_this_thread(lease->fd);

	lease->is_granted = !status && !fcntl(lease->fd, F_SETLEASE, F_RDLCK);
	if (!status && !lease->is_granted)
		status = errno == EAGAIN ? -EAGAIN : watch(lease, path);
	if (!status && fstat(lease->fd, &now))
		status = -errno;
	if (!status && !file_is_untouched(&now, planned))
		status = -EAGAIN;
	if (status)
		lease_release(lease);
	return status;
}

bool lease_is_broken(const struct lease *lease)
{
	struct pollfd written = {lease->watch_fd, POLLIN, 0};

	if (!lease->is_granted)
		return poll(&written, 1, 0) > 0;
	return fcntl(lease->fd, F_GETLEASE) != F_RDLCK;
}

void lease_release(struct lease *lease)
{
	/* A child that has yet to exec shares the opening, so closing is not enough. */
	if (lease->is_granted)
		fcntl(lease->fd, F_SETLEASE, F_UNLCK);
	cleanup_fd(&lease->fd);
	cleanup_fd(&lease->watch_fd);
	*lease = (struct lease){.fd = -1, .watch_fd = -1};
}

bool file_is_being_written(int fd)
{
	struct lease trial;
	struct stat status;

	if (fstat(fd, &status))
		return false;

	const int err = lease_take(&trial, fd, &status);
	const bool is_granted = trial.is_granted;
	const uint64_t age = clock_ns(CLOCK_REALTIME) -
			     (status.st_ctim.tv_sec * NS_PER_S + status.st_ctim.tv_nsec);

	lease_release(&trial);
	return err == -EAGAIN || (!is_granted && age < SETTLING_NS);
}
