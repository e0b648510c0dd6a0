/*
 * The product's BPF code with a clock that window_test.c sets, and with its records kept here
 * instead of in rings. Each program does what one of the kernel's hooks would, on the test's
 * thread.
 */
#include "machine.bpf.h"
#include "records.h"

#define MAX_WINDOWS 8

__u64 clock_ns;
/* The scheduler's record of the test's thread. */
__u64 arrived_ns, queued_ns, run_delay_ns;
__u32 record_counts[PG_RECORD_WINDOW + 1];
struct pg_window_record windows[MAX_WINDOWS];

static __always_inline long keep_record(const void *record)
{
	__u64 kind = *(const __u32 *)record;

	if (kind == PG_RECORD_DESCRIBED)
		kind = PG_RECORD_WAIT;
	if (kind > PG_RECORD_WINDOW)
		return 0;

	const __u64 count = record_counts[kind]++;

	if (kind == PG_RECORD_WINDOW)
		bpf_probe_read_kernel(&windows[count % MAX_WINDOWS], sizeof(windows[0]), record);
	return 0;
}

#define bpf_ktime_get_ns() clock_ns
#define bpf_perf_event_output(ctx, map, index, record, size)                                       \
	((void)(index), (void)(size), keep_record(record))

#include "scheduler_times.bpf.h"
#define last_arrival(task, now) earlier(arrived_ns, now)
#define queued_at(task, now) (queued_ns ?: (now))
#define run_delay(task) run_delay_ns

#include "pg.bpf.c" /* NOLINT(bugprone-suspicious-include) */

/* libbpf itself loads the programs below. */
#undef SEC
#define SEC(name) __attribute__((section(name), used))

SEC("raw_tp")
int run_probe(__u64 *ctx)
{
	trigger(ctx, &(struct probe_hit){.firing.at.sp = ctx[1]},
		(union pg_action){.cookie = ctx[0]});
	return 0;
}

SEC("raw_tp")
int run_key_probe(void *ctx)
{
	handle_keyed_hit(ctx, &(struct keyed_hit){}, action_in_clause(PG_ENTRY_CLAUSE), NULL);
	return 0;
}

/* The thread's window has so far only waited for a client. */
SEC("raw_tp")
int run_excuse(void *ctx)
{
	struct pg_window *window = window_of(entry_find(key_of(bpf_get_current_task_btf())));

	if (window)
		window->excused_ns = clock_ns - window->start_ns;
	return 0;
}

SEC("raw_tp")
int run_command(__u64 *ctx)
{
	const struct perfgate_request command = {
		.operation = ctx[0], .time = clock_ns, .turn = ctx[1]};
	struct perfgate_queue *queue = LOOKUP(pg_mailbox_v1, 0);
	struct pg_cpu *cpu = this_cpu();

	if (cpu && queue)
		serve_switch(ctx, cpu, queue, &command);
	return 0;
}

/* As a source would whose windows are not keyed by the thread that works for them. */
SEC("raw_tp")
int run_keyed_open(__u64 *ctx)
{
	const __u32 key = make_key(KEY_PARKED_CALL, 1);
	struct pg_cpu *cpu = this_cpu();

	if (!cpu)
		return 0;

	struct pg_entry *own = entry_create(cpu, key_of(bpf_get_current_task_btf()));
	struct pg_entry *keyed = entry_create(cpu, key);

	if (own && claim_idle(keyed, key))
		thread_open_window(ctx, cpu, own, &keyed->window, clock_ns);
	return 0;
}

SEC("raw_tp")
int run_switch_out(__u64 *ctx)
{
	struct pg_cpu *cpu = this_cpu();

	if (cpu)
		switch_out(cpu, bpf_get_current_task_btf(), ctx[0], clock_ns);
	return 0;
}

SEC("raw_tp")
int run_wake(void *ctx)
{
	wake(ctx, bpf_get_current_task_btf());
	return 0;
}

SEC("raw_tp")
int run_switch_in(void *ctx)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pg_cpu *cpu = this_cpu();

	if (cpu)
		switch_in(ctx, &(struct incoming){cpu, task, task, clock_ns}, false);
	return 0;
}

SEC("raw_tp")
int run_tick(void *ctx)
{
	struct pg_stuck *scratch = LOOKUP(pg_scratch, SCRATCH_FILTER);
	struct pg_cpu *cpu = this_cpu();

	if (cpu && scratch)
		sample(ctx, cpu, &scratch->moment, clock_ns);
	return 0;
}

SEC("raw_tp")
int run_exit(void *ctx)
{
	forget_thread(ctx, key_of(bpf_get_current_task_btf()), NULL);
	return 0;
}

/* The two halves of a sweep on another CPU. */
SEC("raw_tp")
int run_sweep_claim(void *ctx)
{
	struct pg_entry *entry = entry_find(key_of(bpf_get_current_task_btf()));

	if (entry && claim_if_due(&entry->window))
		detach_thread(&entry->thread, &entry->window, &(struct pg_wait){});
	return 0;
}

SEC("raw_tp")
int run_sweep_finish(void *ctx)
{
	struct pg_entry *entry = entry_find(key_of(bpf_get_current_task_btf()));

	if (entry)
		sweep_window(ctx, &entry->window, clock_ns);
	sweep_table(ctx);
	return 0;
}

SEC("raw_tp")
int run_sweep(void *ctx)
{
	sweep_task(ctx, bpf_get_current_task_btf());
	sweep_table(ctx);
	return 0;
}
