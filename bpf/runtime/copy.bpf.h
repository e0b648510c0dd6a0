/* Adds to a stack what its process's runtime keeps elsewhere, and would change at once. */
#pragma once

#include "runtime/go.bpf.h"
#include "runtime/processes.bpf.h"
#include "runtime/python.bpf.h"

/* Each member starts with the copy. */
union runtime_scratch {
	struct pg_runtime_copy copy;
	struct python_walk python;
	struct go_copy go;
};

/* For the filter, and for what runs with interrupts off. */
DEFINE_MAP(pg_copies, PERCPU_ARRAY, __u32, union runtime_scratch, 2, 0);

/* A lost copy may have held descriptions that later ones rely on. */
__u32 lost_copies;

/* Fills the scratch's copy for the current thread, of the process PID. Returns its size. */
__noinline __u32 pg_copy_runtime(union runtime_scratch *scratch, __u32 pid,
				 enum pg_record_kind kind)
{
	const struct pg_runtime *runtime = runtime_of(pid);

	if (!scratch || !runtime)
		return 0;

	const __u64 thread = thread_pointer(bpf_get_current_task_btf());
	const __u64 salt = (__u64)(runtime->serial + (lost_copies << 16)) << 32 | pid;

	scratch->copy.goroutine = 0;
	switch (runtime->kind) {
	case PG_RUNTIME_PYTHON:
		python_copy(&scratch->python, &runtime->python, thread, salt);
		return scratch->copy.size;
	case PG_RUNTIME_GO:
		/* A look is sent once, so a sample that no window reads must take none. */
		scratch->copy.goroutine =
			go_fill(&scratch->go, &runtime->go, pid,
				!config.before_epoch_bits || kind != PG_RECORD_BEFORE);
		return scratch->copy.size;
	default:
		return 0;
	}
}

/* Sends the SIZE bytes of RECORD, which end within MOMENT, and after them the runtime's copy. */
static __always_inline long send_with_runtime(void *ctx, __u32 event, void *record, __u64 size,
					      struct pg_moment *moment)
{
	union runtime_scratch *scratch = LOOKUP(pg_copies, moment->in_own_interrupt);
	const __u64 copied = pg_copy_runtime(scratch, moment->task.pid, moment->kind);
	__u64 unused = sizeof(scratch->copy.front) - size;

	_Static_assert(sizeof(struct pg_description) + sizeof(*moment) <=
			       sizeof(scratch->copy.front),
		       "a record fits in front");
	barrier_var(unused);
	if (!scratch || !copied || copied > sizeof(scratch->copy.bytes) ||
	    unused > sizeof(scratch->copy.front))
		return bpf_perf_event_output(ctx, &pg_events, event, record, size);

	__u8 *start = scratch->copy.front + unused;

	moment->runtime_size = copied;
	moment->goroutine = scratch->copy.goroutine;
	bpf_probe_read_kernel(start, size, record);
	moment->runtime_size = 0;
	moment->goroutine = 0;

	const long status =
		bpf_perf_event_output(ctx, &pg_events, event, start,
				      size + clamp_size(copied, sizeof(scratch->copy.bytes)));

	if (status)
		lost_copies++;
	return status;
}
