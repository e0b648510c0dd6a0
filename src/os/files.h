/* Opens and reads files that an untrusted user may control. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

/* A descriptor of the root directory of a process, or -1 with errno set. */
int file_open_root(pid_t pid);
/* untrusted_open() of PATH as the process sees it, inside its root. Pid 0 is perfgate. */
int file_open_in(pid_t pid, const char *path);

/* Up to LIMIT bytes and a terminator, or NULL with errno set. SIZE may be NULL. */
char *file_read(int fd, size_t limit, size_t *size);
char *file_read_at(int directory, const char *path, size_t limit);
/* The target of a link, or NULL. */
char *file_link(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether both are one version of one file, even through two overlay mounts. */
bool file_is_same(const struct stat *a, const struct stat *b);
