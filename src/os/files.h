/* Opens and reads files: those that another user may control, and the kernel's small ones. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * These open only ordinary files, so that nothing blocks on a FIFO or disturbs a device. Each
 * returns a descriptor for reading, or a negative errno.
 */
int untrusted_open(const char *path);
/* PATH with the directory ROOT as "/", through no link that leaves it. */
int untrusted_open_in(int root, const char *path, bool follow_last_link);

/* Up to LIMIT bytes and a terminator, or NULL with errno set. SIZE may be NULL. */
char *file_read(int fd, size_t limit, size_t *size);
char *file_read_at(int directory, const char *path, size_t limit);
/* The target of a link, or NULL. */
char *file_link(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The start of the file of /proc or /sys that FORMAT names. False, with TEXT empty, if none. */
bool read_kernel_text(char *text, size_t size, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* The number in such a file, or FALLBACK. */
long read_kernel_number(const char *path, long fallback);
