/* All that the BPF programs know of x86-64. */
#pragma once

#include "kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* Fires in a hard interrupt that holds no lock, once the pending irq_work has run. */
#define AFTER_IRQ_WORK "tp_btf/irq_work_exit"

#define DIRECT_CALL_BYTES 5
#define SMALLEST_TASK_STACK 16384
/* Where Go keeps what a thread runs, from the thread pointer. */
#define GO_THREAD_SLOT (-8)
#define GO_THREAD_SLOT_IS_SURE true

/* The layout is ABI, so it needs no relocation. */
struct pt_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

#define STACK_POINTER(registers) ((registers)->sp)
#define INSTRUCTION_POINTER(registers) ((registers)->ip)
#define CONDITION_FLAGS(registers) ((registers)->flags)
#define FIRST_ARGUMENT(registers) ((registers)->di)
#define GO_REGISTER(registers) ((registers)->r14)

struct bpf_perf_event_data {
	struct pt_regs regs;
	__u64 sample_period;
	__u64 addr;
};

struct thread_struct {
	unsigned long sp;
	unsigned long fsbase;
} __attribute__((preserve_access_index));

struct thread_info {
	unsigned long flags;
} __attribute__((preserve_access_index));

struct task_struct___x86 {
	struct thread_info thread_info;
	struct thread_struct thread;
} __attribute__((preserve_access_index));

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return ((const struct task_struct___x86 *)task)->thread.fsbase;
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
	const __u32 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
	const __u32 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
	/* In the order of the condition codes, of which each odd one negates the one before. */
	const __u32 tests = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
			    parity << 5 | less << 6 | (less | zero) << 7;

	return ((tests >> (code >> 1 & 7)) ^ code) & 1;
}

/*
 * An interrupt of user code runs on the task's stack, where a tracepoint's CONTEXT then lies, and
 * an interrupt of the kernel on a stack of its own.
 */
static __always_inline bool interrupts_user_code(__u64 context, struct task_struct *task)
{
	return context - (__u64)BPF_CORE_READ(task, stack) < SMALLEST_TASK_STACK;
}
