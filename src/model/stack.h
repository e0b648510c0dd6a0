/*
 * Stacks: raw as the kernel gives them, and named as the capture stores them.
 *
 * Named objects are immutable and counted, and belong to one thread. A uid is never reused by the
 * symbolizer that gave it, so it can key a cache.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi.h"

struct raw_stack {
	uint32_t pid;
	uint64_t time;

	/* Innermost first, without perf's context markers. */
	const uint64_t *kernel;
	size_t kernel_count;
	/*
	 * The chain was taken inside an interrupt of perfgate's own: it starts with frames to cut,
	 * up to and including the first interrupt entry.
	 */
	bool in_own_interrupt;

	/* The kernel's walk of the user frame pointers, innermost first; may be empty. */
	const uint64_t *user;
	size_t user_count;

	/* User registers, NULL with --stacks fp or for a kernel thread, and memory from SP up. */
	const uint64_t *registers;
	const uint8_t *memory;
	size_t memory_size;

	/* What uprobes did to this thread. RETURNS is innermost first. */
	struct pg_uprobe_state uprobes;
	const struct pg_return *returns;

	/* What BPF has copied for the process's runtime, in that runtime's own form. */
	uint64_t thread_pointer;
	const uint8_t *runtime_copy;
	size_t runtime_size;
	/* Set for a thread that was not running, whose memory is left to the loader to read. */
	struct {
		uint32_t tid;
		uint64_t switches; /* its context switches until then */
	} sleep;
};

enum module_kind {
	MODULE_FILE,
	MODULE_VDSO,
	MODULE_JIT,
	MODULE_KERNEL, /* the kernel, its modules and BPF programs */
	MODULE_UNKNOWN,
};

struct module {
	unsigned int references;
	uint64_t uid;
	enum module_kind kind;
	char *path;	/* as the target sees it, or "[kernel]", "[ext4]", "[bpf]", "[vdso]"... */
	char *build_id; /* hexadecimal, or NULL */
	uint64_t base;	/* the address of _text for "[kernel]", else 0 */
};

/* Whose code a frame is, in a program with a language runtime. */
enum frame_role {
	FRAME_NATIVE,	 /* none of the others */
	FRAME_USER,	 /* the user's, in the runtime's language */
	FRAME_RUNTIME,	 /* the interpreter, compiler or collector itself */
	FRAME_LIBRARY,	 /* in the language, but of its standard library or an installed package */
	FRAME_COLLECTOR, /* as FRAME_RUNTIME, and running under it is collecting garbage */
};

struct frame {
	char *function; /* demangled, or "file+0xSTART"; never NULL, but any bytes */
	char *file;	/* source file, or NULL */
	unsigned int line;
	enum frame_role role;
};

/* One instruction address: its function, after any functions inlined there. */
struct location {
	unsigned int references;
	uint64_t uid;
	struct module *module;
	/*
	 * An offset in the file for MODULE_FILE and MODULE_VDSO, else the address itself. In a
	 * caller it is the return address less one, so it lies within the call.
	 */
	uint64_t address;
	size_t frame_count;
	struct frame frames[]; /* innermost first */
};

/* Why a stack does not reach its outermost frame. */
enum cut_cause {
	CUT_NONE,
	CUT_COPY,    /* the copy of the stack was too small */
	CUT_MEMORY,  /* the rest is on another stack, or in a page that could not be read */
	CUT_CHAIN,   /* only frame pointers were walked, and they ended */
	CUT_JIT,     /* generated code keeps no frame pointer */
	CUT_FILE,    /* the file of the last frame's code is unknown or could not be read */
	CUT_CODE,    /* neither a table nor the instructions lead to the last frame's caller */
	CUT_JAVA,    /* as CUT_COPY, in Java that keeps no frame pointers */
	CUT_RUNTIME, /* a runtime's frame could not be verified: its code or process had gone */
	CUT_DEPTH,   /* it has more frames than a stack may have */
};

struct stack {
	unsigned int references;
	uint64_t uid;
	bool cut; /* the user part did not reach its outermost frame */
	enum cut_cause cut_cause;
	size_t count;
	struct location *locations[]; /* innermost first: kernel, then user */
};

bool stack_is_collecting(const struct stack *stack);

/* Each drops one reference, and frees with the last. NULL is allowed. */
void module_release(struct module *module);
void location_release(struct location *location);
void stack_release(struct stack *stack);
