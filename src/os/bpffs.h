/* The BPF file system, where named rules are pinned. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define BPFFS_DEFAULT "/sys/fs/bpf"

/* Fails, with the remedy, unless PATH is in a bpffs. It never mounts one. */
int bpffs_check(const char *path, struct error *error);
/* PATH is the default, and is not mounted or is read-only, as in most containers. */
bool bpffs_default_is_unusable(const char *path);
