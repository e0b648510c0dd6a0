/* What check asks of the machine without recording. Each fails with the remedy. */
#pragma once

#include "base/error.h"

int try_btf(struct error *error);
/* Loads a BPF program, and opens a perf event. */
int try_privileges(struct error *error);
int try_cgroups(struct error *error);
int try_bpffs(struct error *error);
