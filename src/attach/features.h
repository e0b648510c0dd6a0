/* What this kernel allows, found once by trying. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include "base/error.h"

struct kernel_features {
	/* One link for many uprobes, which is also far quicker to detach. */
	bool uprobe_multi;
	/* A uprobe's program may start a BPF timer. */
	bool uprobe_timer;
};

const struct kernel_features *kernel_features(void);

/* Apart from the rest, since finding them takes a reading of the kernel's types. */
struct socket_features {
	bool tracepoints; /* on arrivals, reads and sends; since 6.3 */
	bool io_uring;
	bool io_uring_completions;
	bool trampolines; /* fentry and fexit */
};

const struct socket_features *socket_features(void);

/* Fails, with the remedy, if the kernel is locked down against tracing. */
int require_no_lockdown(struct error *error);

/* Loads a program that does nothing. Returns its descriptor, or a negative errno. */
int load_empty_program(enum bpf_prog_type type, bool for_uprobe_multi);
