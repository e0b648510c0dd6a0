/* How much of a thread's user stack a sample must take. */
#pragma once

#include "runtime/processes.bpf.h"

/* The C library puts a thread's control block at the top of its stack. */
static __always_inline __u64 own_stack_top(const struct task_struct *task)
{
	return task->pid == task->tgid ? task->mm->start_stack : thread_pointer(task);
}

/* The kernel's copy ends at a page that is not in memory, such as a buffer's untouched part. */
static __always_inline bool is_in_memory(__u64 from, __u64 until)
{
	__u64 page = from & -PAGE_BYTES;
	char byte;

	for (__u32 i = 0; i < PG_MAX_STACK_BYTES / PAGE_BYTES && (page += PAGE_BYTES) < until; i++)
		if (bpf_probe_read_user(&byte, sizeof(byte), (void *)page))
			return false;
	return true;
}

/*
 * The least that holds all of the current thread's callers. The kernel's walk of frame pointers
 * mostly ends in a page fault, and a copy takes its whole size in the ring however little is there.
 */
__noinline enum pg_stack_take pg_choose_stack_take(__u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *registers = (const struct pt_regs *)bpf_task_pt_regs(task);
	const __u64 top = own_stack_top(task);
	__u64 sp = 0;

	bpf_probe_read_kernel(&sp, sizeof(sp), &STACK_POINTER(registers));

	const __u64 depth = top - sp;

	/* A 32-bit program is unwound by the chain alone. */
	if (depth >= config.stack_bytes || sp <= 0xffffffff || !is_in_memory(sp, top))
		return PG_TAKE_CHAIN_TOO;

	const struct pg_runtime *runtime = runtime_of(pid);

	/* Go's callers may be on a goroutine's stack while it runs on the thread's own. */
	if (runtime && runtime->kind == PG_RUNTIME_GO)
		return PG_TAKE_CHAIN_TOO;
	if (depth < pg_copy_bytes(config.stack_bytes, PG_TAKE_QUARTER))
		return PG_TAKE_QUARTER;
	return depth < pg_copy_bytes(config.stack_bytes, PG_TAKE_HALF) ? PG_TAKE_HALF
								       : PG_TAKE_COPY;
}
