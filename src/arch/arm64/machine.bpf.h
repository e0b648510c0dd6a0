/* All that the BPF programs know of arm64. */
#pragma once

#include "kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* Fires in a hard interrupt that holds no lock, once the pending irq_work has run. */
#define AFTER_IRQ_WORK "tp_btf/ipi_exit"

#define DIRECT_CALL_BYTES 4
#define SMALLEST_TASK_STACK 16384
/* Go keeps what a thread runs in a register. With cgo, a copy is mostly here from the thread
 * pointer. */
#define GO_THREAD_SLOT 16
#define GO_THREAD_SLOT_IS_SURE false

/* The layout is ABI as far as pstate. The kernel's goes on beyond syscallno. */
struct pt_regs {
	__u64 regs[31], sp, pc, pstate;
	__u64 orig_x0;
	__s32 syscallno;
};

#define STACK_POINTER(registers) ((registers)->sp)
#define INSTRUCTION_POINTER(registers) ((registers)->pc)
#define CONDITION_FLAGS(registers) ((registers)->pstate)
#define FIRST_ARGUMENT(registers) ((registers)->regs[0])
#define GO_REGISTER(registers) ((registers)->regs[28])

struct bpf_perf_event_data {
	__u64 regs[31], sp, pc, pstate;
	__u64 sample_period;
	__u64 addr;
};

struct cpu_context {
	unsigned long sp;
} __attribute__((preserve_access_index));

struct thread_struct___arm64 {
	struct cpu_context cpu_context;
	struct {
		unsigned long tp_value;
	} uw;
} __attribute__((preserve_access_index));

struct thread_info___arm64 {
	unsigned long flags;
	__u64 preempt_count;
} __attribute__((preserve_access_index));

struct task_struct___arm64 {
	struct thread_info___arm64 thread_info;
	struct thread_struct___arm64 thread;
} __attribute__((preserve_access_index));

/* User code sets the register itself, and the kernel notes it at the next context switch. */
static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return ((const struct task_struct___arm64 *)task)->thread.uw.tp_value;
}

static __always_inline __u64 read_user_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* Whether a branch is taken whose condition code is the low four bits of CODE. */
static __always_inline bool condition_holds(__u32 code, __u64 flags)
{
	const __u32 overflow = flags >> 28 & 1, carry = flags >> 29 & 1, zero = flags >> 30 & 1;
	const __u32 negative = flags >> 31 & 1, at_least = negative ^ overflow ^ 1;
	/* In the order of the condition codes, of which each odd one negates the one before. */
	const __u32 tests = zero | carry << 1 | negative << 2 | overflow << 3 |
			    (carry & ~zero) << 4 | at_least << 5 | (at_least & ~zero) << 6;

	return ((tests >> (code >> 1 & 7)) ^ code) & 1;
}

/* Every interrupt runs on a stack of its own, so a tracepoint's CONTEXT cannot tell. */
static __always_inline bool interrupts_user_code(__u64 context, struct task_struct *task)
{
	return false;
}
