#include "os/untrusted.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/memory.h"

#define RESOLVE_TRIES 8

/* The kernel's own files look regular, but reading one may block or act. */
static bool is_kernel_interface(const struct statfs *system)
{
	return system->f_type == PROC_SUPER_MAGIC || system->f_type == SYSFS_MAGIC ||
	       system->f_type == DEBUGFS_MAGIC || system->f_type == TRACEFS_MAGIC;
}

/* PLACE is an O_PATH descriptor, which can be inspected without running any driver's open. */
static int open_if_ordinary(int place)
{
	struct statfs system;
	struct stat status;
	char path[32];

	if (fstat(place, &status) || fstatfs(place, &system))
		return -errno;
	if (S_ISDIR(status.st_mode))
		return -EISDIR;
	if (!S_ISREG(status.st_mode) || is_kernel_interface(&system))
		return -ENOEXEC;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", place);

	/* Without O_NONBLOCK, the owner could stall this call by holding a lease. */
	const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int untrusted_open(const char *path)
{
	auto_close int place = open(path, O_PATH | O_CLOEXEC);

	return place < 0 ? -errno : open_if_ordinary(place);
}

int untrusted_open_in(int root, const char *path, bool follow_last_link)
{
	const struct open_how how = {
		.flags = O_PATH | O_CLOEXEC | (follow_last_link ? 0 : O_NOFOLLOW),
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};

	/* A rename anywhere in the system makes a path with ".." fail with EAGAIN. */
	for (int tries = 0; tries < RESOLVE_TRIES; tries++) {
		auto_close int place = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));

		if (place >= 0)
			return open_if_ordinary(place);
		if (errno != EAGAIN)
			return -errno;
	}
	return -EAGAIN;
}
