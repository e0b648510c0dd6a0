/* A rule's BPF object: loaded with only the programs that it needs, and its state mapped. */
#pragma once

#include <bpf/libbpf.h>

#include "attach/context.h"
#include "attach/links.h"
#include "base/atomic.h"
#include "gate/settings.h"
#include "records.h"

#include "pg.skel.h"

struct object {
	struct pg_bpf *bpf;
	struct links hooks;
	struct bpf_link *sweep;
	bool uses_trampolines; /* fentry and fexit stand in for a kernel span's kprobes */

	unsigned int cpu_count; /* possible ones */
	struct pg_shared *shared;
	struct pg_cpu *cpus;
	struct pg_histogram *histograms;
	struct pg_slot *slots;
	struct pg_enabler *enabler;
	struct pg_stats *stats;
};

/* Loads it, and attaches all but the triggers. On failure, too, the caller closes it. */
int object_open(struct object *object, const struct settings *settings, const struct plan *plan,
		int cgroup_fd, struct error *error);
void object_close(struct object *object);

/* Fills in the programs and maps that the triggers' probes need. */
void object_attach_context(const struct object *object, const struct settings *settings,
			   struct attach_context *context);

/* Ends the windows that SWEEP asks for. Returns it with the answers filled in. */
struct pg_sweep object_sweep(const struct object *object, struct pg_sweep sweep);
/* Has CPU start its timer, if it needs one. */
void object_nudge(const struct object *object, int cpu);
/* Hits that the kernel skipped because the program was already running. */
uint64_t object_missed(const struct object *object);
