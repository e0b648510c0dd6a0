#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>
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

char *file_read(int fd, size_t limit, size_t *size)
{
	auto_free char *text = NULL;
	size_t capacity = 0;
	size_t used = 0;

	for (ssize_t got = 1; got; used += got) {
		if (used == capacity) {
			capacity = MIN(limit, 2 * capacity + 16384);
			text = xrealloc(text, capacity + 1, 1);
		}
		got = used < limit ? read(fd, text + used, capacity - used) : 0;
		if (got < 0)
			return NULL;
	}
	text[used] = '\0';
	if (size)
		*size = used;
	return take(text);
}

char *file_read_at(int directory, const char *path, size_t limit)
{
	auto_close int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : file_read(fd, limit, NULL);
}

char *file_link(const char *format, ...)
{
	char path[PATH_MAX];
	char target[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	ssize_t length = readlink(path, target, sizeof(target));

	return length < 0 ? NULL : xstrndup(target, length);
}

bool read_kernel_text(char *text, size_t size, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	const ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);

	text[MAX(length, 0)] = '\0';
	return length > 0;
}

long read_kernel_number(const char *path, long fallback)
{
	char text[32];

	return read_kernel_text(text, sizeof(text), "%s", path) ? strtol(text, NULL, 10) : fallback;
}
