/* A rule's BPF object: loaded with only the programs that it needs, and its state mapped. */
#pragma once

#include <bpf/libbpf.h>

#include "attach/context.h"
#include "attach/links.h"
#include "base/atomic.h"
#include "gate/settings.h"
#include "model/histogram.h"
#include "records.h"

#include "pg.skel.h"

struct gate_object {
	struct pg_bpf *bpf;
	struct links hooks;
	struct bpf_link *sweep;
	VEC(struct bpf_program *) socket_hooks; /* loaded, for gate/requests.c to attach */
	struct bpf_link *listener_scan;		/* or NULL */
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
int object_open(struct gate_object *object, const struct gate_settings *settings,
		const struct plan *plan, int cgroup_fd, struct error *error);
void object_close(struct gate_object *object);

/* Fills in the programs and maps that the triggers' probes need. */
void object_attach_context(const struct gate_object *object, const struct gate_settings *settings,
			   struct attach_context *context);

/* A map of perf events has one or more rows, each with an event for every CPU. */
int object_give_event(const struct gate_object *object, const struct bpf_map *map, unsigned int row,
		      int cpu, int fd, struct error *error);
void object_forget_events(const struct gate_object *object, const struct bpf_map *map, int cpu);

/* Ends the windows that SWEEP asks for. Returns it with the answers filled in. */
struct pg_sweep object_sweep(const struct gate_object *object, struct pg_sweep sweep);
/* Runs an iterator's program to the end. Returns false if it could not start. */
bool object_iterate(const struct bpf_link *iterator);
/* Has CPU start its timer, if it needs one. */
void object_start_timer(const struct gate_object *object, int cpu);
/* Turns following on or off, if that is due. */
void object_review_lateness(const struct gate_object *object);

/* Sums over all CPUs. The last two add to what they are given, and the maximum starts anew. */
struct pg_counts object_counts(const struct gate_object *object);
void object_count_triggers(const struct gate_object *object, uint64_t *hits, uint64_t *matches);
void object_read_histogram(const struct gate_object *object, struct histogram *sum);
/* Hits that the kernel skipped because the program was already running. */
uint64_t object_missed(const struct gate_object *object);
