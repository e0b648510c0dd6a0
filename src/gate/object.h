/* A rule's BPF object: loaded with only the programs that it needs, and its state mapped. */
#pragma once

#include <bpf/libbpf.h>

#include "attach/links.h"
#include "gate/settings.h"
#include "records.h"

#include "pg.skel.h"

/* The mapped state changes under the loader, so it is read and written through these. */
#define READ_ONCE(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define WRITE_ONCE(field, value) __atomic_store_n(&(field), value, __ATOMIC_SEQ_CST)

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

/* The program for a place. */
struct bpf_program *object_program(const struct object *object, const struct settings *settings,
				   const struct place *place);

/* Ends the windows that SWEEP asks for. Returns it with the answers filled in. */
struct pg_sweep object_sweep(const struct object *object, struct pg_sweep sweep);
/* Has CPU start its timer, if it needs one. */
void object_nudge(const struct object *object, int cpu);
/* Hits that the kernel skipped because the program was already running. */
uint64_t object_missed(const struct object *object);
