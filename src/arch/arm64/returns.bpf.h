/* Where arm64 keeps the current thread's return addresses. A frame is SP at a call's entry. */
#pragma once

#include <linux/auxvec.h>

#include "constants.h"
#include "machine.bpf.h"

/* Where glibc and musl keep SP in a jmp_buf. */
#define JMP_BUF_SP 104
#define MOST_AUXILIARY_ENTRIES 28
/* A signature takes the bits above the smallest address space. */
#define UNSIGNED_BITS ((1ULL << 39) - 1)
#define SEARCHED_WORDS 8 /* at a time */
#define SEARCHED_BYTES 8192
#define FOLLOWED_RECORDS 64

static __always_inline const struct pt_regs *user_registers(void)
{
	return (const struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

static __always_inline __u64 return_address_at_entry(__u64 frame)
{
	return user_registers()->regs[REGISTER_LINK];
}

static __always_inline bool is_either(__u64 word, __u64 address, __u64 trampoline)
{
	return !((word ^ address) & UNSIGNED_BITS) ||
	       (trampoline && !((word ^ trampoline) & UNSIGNED_BITS));
}

/* A function saves the link register anywhere in its frame, after the frame pointer. */
__noinline bool pg_is_saved_below(__u64 end, __u64 address, __u64 trampoline)
{
	__u64 words[SEARCHED_WORDS];

	if (bpf_probe_read_user(words, sizeof(words), (void *)(end - sizeof(words))))
		return false;
	for (int i = 0; i < SEARCHED_WORDS; i++)
		if (is_either(words[i], address, trampoline))
			return true;
	return false;
}

/* A frame that is too large to search is taken to keep it. Inlined, this overflows 6.1's stack. */
__noinline bool pg_keeps_return_address(__u64 frame, __u64 address, __u64 trampoline, bool at_entry)
{
	const struct pt_regs *registers = user_registers();
	const __u64 depth = frame - registers->sp;

	if (!at_entry && is_either(registers->regs[REGISTER_LINK], address, trampoline))
		return true;
	for (__u64 at = 0; at < SEARCHED_BYTES; at += SEARCHED_WORDS * WORD_BYTES) {
		if (at >= depth)
			return false;
		if (pg_is_saved_below(frame - at, address, trampoline))
			return true;
	}
	return (__s64)depth > 0;
}

/* Or else TRAMPOLINE in its place. */
static __always_inline bool keeps_return_address(__u64 frame, __u64 address, __u64 trampoline,
						 bool at_entry)
{
	return pg_keeps_return_address(frame, address, trampoline, at_entry);
}

/* A caller's frame record lies just below its stack pointer. One that is too far is trusted. */
__noinline bool pg_is_in_go_call(__u64 frame, __u64 address)
{
	const struct pt_regs *registers = user_registers();
	__u64 record[2] = {registers->regs[REGISTER_FP], registers->regs[REGISTER_LINK]};

	for (int i = 0; i < FOLLOWED_RECORDS; i++)
		if (record[0] + WORD_BYTES >= frame ||
		    bpf_probe_read_user(record, sizeof(record), (void *)record[0]))
			return record[0] + WORD_BYTES == frame && record[1] == address;
	return true;
}

/* At the entry or the return of a deeper Go call: whether that from FRAME to ADDRESS goes on. */
static __always_inline bool is_in_go_call(__u64 frame, __u64 address)
{
	return pg_is_in_go_call(frame, address);
}

/* glibc takes the key that it hides pointers by from the random bytes that the kernel gave it. */
__noinline __u64 pg_pointer_guard(void)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const unsigned long *entries = task->mm->saved_auxv;

	for (int i = 0; i < MOST_AUXILIARY_ENTRIES; i++) {
		__u64 entry[2] = {};

		bpf_probe_read_kernel(entry, sizeof(entry), entries + 2L * i);
		if (entry[0] == AT_RANDOM)
			return read_user_word(entry[1] + WORD_BYTES);
	}
	return 0;
}

/* The stack pointer that longjmp() restores from the jmp_buf at BUFFER; or 0. */
static __always_inline __u64 longjmp_target(const struct task_struct *task, __u64 buffer)
{
	__u64 word = read_user_word(buffer + JMP_BUF_SP);

	/* A hidden pointer hardly ever looks like an address. */
	if (word >> 48)
		word ^= pg_pointer_guard();
	return word >> 48 ? 0 : word;
}
