/*
 * Opens, for reading, files that another user may control. Only ordinary files are opened, so that
 * nothing blocks on a FIFO or disturbs a device. Each returns a descriptor or a negative errno.
 */
#pragma once

#include <stdbool.h>

int untrusted_open(const char *path);
/* PATH with the directory ROOT as "/", through no link that leaves it. */
int untrusted_open_in(int root, const char *path, bool follow_last_link);
