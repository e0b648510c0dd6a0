#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "os/untrusted.h"

int file_open_root(pid_t pid)
{
	auto_free char *path = xasprintf("/proc/%d/root", pid);

	return open(path, O_PATH | O_CLOEXEC);
}

int file_open_in(pid_t pid, const char *path)
{
	if (!pid)
		return untrusted_open(path);

	auto_close int root = file_open_root(pid);

	return root < 0 ? -errno : untrusted_open_in(root, path, true);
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

static bool is_same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool file_is_same(const struct stat *a, const struct stat *b)
{
	return a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       is_same_time(a->st_mtim, b->st_mtim) &&
	       (a->st_dev == b->st_dev || is_same_time(a->st_ctim, b->st_ctim));
}
