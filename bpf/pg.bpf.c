/*
 * One rule's BPF object. The loader loads only the programs that the rule needs.
 *
 * A source opens and ends a window; the thread that works for it is followed through the scheduler;
 * the pacer makes its CPU tick; the sampler sends the ticks that some window admits.
 */
#include "machine.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* The prefix has libbpf leave the programs to src/attach/program_loader.c. */
#undef SEC
#define SEC(name) __attribute__((section("pg/" name), used))

#include "before.bpf.h"
#include "sampler.bpf.h"
#include "scheduler.bpf.h"
#include "source/request/hooks.bpf.h"
#include "source/request/kprobes.bpf.h"
#include "source/request/review.bpf.h"
#include "source/sources.bpf.h"
#include "sweep.bpf.h"

/* The loader runs it once. Returns 0 on success. */
SEC("syscall")
int pg_prepare(void *ctx)
{
	adopt_pid_namespace(bpf_get_current_task_btf());
	return config.has_timer && !prepare_timers();
}
