/* Where a cgroup is, in the v2 hierarchy of a pure or a hybrid machine. */
#pragma once

#include "base/error.h"

/*
 * NAME is a full path, or is relative to the hierarchy's root, with or without a leading slash.
 * The folder, which the caller frees, need not exist.
 */
int cgroup_folder(const char *name, char **folder, struct error *error);
