/* Where x86-64 keeps the current thread's return addresses. A frame is SP at a call's entry. */
#pragma once

#include "machine.bpf.h"

/* Where glibc and musl keep SP in a jmp_buf, and where glibc keeps the key that it is hidden by. */
#define JMP_BUF_SP 48
#define POINTER_GUARD 0x30
#define POINTER_ROTATION 17

static __always_inline __u64 return_address_at_entry(__u64 frame)
{
	return read_user_word(frame);
}

/* Or else TRAMPOLINE in its place. A return leaves it where it was, just below the stack pointer.
 */
static __always_inline bool keeps_return_address(__u64 frame, __u64 address, __u64 trampoline,
						 bool at_entry)
{
	const __u64 word = read_user_word(frame);

	return word == address || (word && word == trampoline);
}

/* At the entry or the return of a deeper Go call: whether that from FRAME to ADDRESS goes on. */
static __always_inline bool is_in_go_call(__u64 frame, __u64 address)
{
	return read_user_word(frame) == address;
}

/* The stack pointer that longjmp() restores from the jmp_buf at BUFFER. */
static __always_inline __u64 longjmp_target(const struct task_struct *task, __u64 buffer)
{
	const __u64 word = read_user_word(buffer + JMP_BUF_SP);

	/* A hidden pointer hardly ever looks like an address. */
	if (!(word >> 47))
		return word;
	return (word >> POINTER_ROTATION | word << (64 - POINTER_ROTATION)) ^
	       read_user_word(thread_pointer(task) + POINTER_GUARD);
}
