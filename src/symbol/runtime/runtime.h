/*
 * What a language runtime, such as Python, has to implement. Each is a folder here, and a line in
 * runtimes.c. All that a runtime reads of a file or a process is untrusted.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "elf/binary.h"
#include "model/reason.h"
#include "symbol/runtime/frame.h"
#include "runtime/runtime.h"
#include "symbol/unwound_stack.h"

/* What is known of one file that holds a runtime. A runtime's own struct starts with it. */
struct runtime_build {
	const struct runtime_ops *ops;
	unsigned int references;
	bool is_library;
	bool has_stale_frame_pointers; /* they may lead to where a stack was before it moved */
	char *name;		       /* "Python 3.11.2" */
	char *refusal;		       /* why it gets only native frames, or NULL */
};

/* A process's memory. Tests and fuzzers put a buffer in its place. */
struct target_memory {
	bool (*read)(const struct target_memory *memory, uint64_t address, void *out, size_t size);
	uint32_t pid;
};

/* A runtime in one address space: a fork or an exec makes a new one. Embed it too. */
struct runtime {
	struct runtime_build *build;
	uint64_t bias; /* from an address in the build's file to that in the process */
	struct target_memory memory;
	uint64_t uid;
};

/* A place that marks the collector's pauses, as in a rule but without the file. */
struct pause_probe {
	const char *kind;   /* "usdt" or "uprobe" for a pair, "func" for one function */
	const char *opens;  /* "python:gc__start" */
	const char *closes; /* NULL with "func" */
};

/* A stack that is not running, as a goroutine's while it is parked or its thread is on another. */
struct saved_stack {
	uint64_t ip;
	uint64_t top;		 /* the word at its stack pointer */
	const uint64_t *callers; /* by its frame pointers, innermost first */
	size_t count;
};

/* Those after `open` are called only for a build without a refusal, and may be NULL. */
struct runtime_ops {
	/* Programs are offered to recognise(), and libraries whose names start with this. */
	const char *library;
	/* Shell patterns for the paths of its other native files, up to a NULL; or NULL. */
	const char *const *own_files;
	const char *gives; /* for `check`: "functions, files and lines; ..." */
	/* Up to one without a kind; the first that the file has is used. NULL if there is none. */
	const struct pause_probe *pauses;
	uint32_t stack_bytes; /* the least default for --stacks on a target that has it, or 0 */

	/* NULL if BINARY does not hold this runtime. Sets the name, and perhaps the refusal. */
	struct runtime_build *(*recognise)(struct binary *binary);
	/* Frees what is the runtime's own in it; the caller frees the rest. May be NULL. */
	void (*free_build)(struct runtime_build *build);
	/* The role of a frame in the build's file, at PATH. Without this, all are FRAME_RUNTIME. */
	enum frame_role (*role_of)(const char *path, const struct frame *frame);
	/*
	 * Allocates a runtime that starts with a copy of COMMON. The process may be anywhere in its
	 * start-up, or gone, so its memory is better read on first use.
	 */
	struct runtime *(*open)(const struct runtime *common);

	/* As free_build(). */
	void (*close)(struct runtime *runtime);
	/*
	 * Is offered each frame that has no unwind table. False if it is not of the runtime's code.
	 * Such a runtime moves and frees what it names from, so its stacks are named as they come.
	 */
	bool (*unwind)(struct runtime *runtime, struct generated_frame *frame);
	/* Says what BPF must copy with each stack, for bpf/runtime/. PLAN comes zeroed. */
	void (*plan_copy)(struct runtime *runtime, struct pg_runtime *plan);
	/* Sees each stack that has such a copy as it arrives, even if it will never be named. */
	void (*note)(struct runtime *runtime, const struct raw_stack *raw);
	/* Puts the language's frames among the native ones in TRACE, and may mend its cut. */
	void (*add_frames)(struct runtime *runtime, const struct raw_stack *raw,
			   struct unwound_stack *trace);
	/* Whether RAW has one, which then continues the stack that is running. */
	bool (*saved_stack)(struct runtime *runtime, const struct raw_stack *raw,
			    struct saved_stack *saved);
	/* As symbolizer_parked_goroutine(). */
	struct pg_saved_goroutine *(*read_parked)(struct runtime *runtime, uint64_t address);
	/*
	 * The reason for a wait of the runtime's own, or else REASON_OTHER. FUTEX is the address
	 * waited on, or 0. STACK may be NULL.
	 */
	enum reason (*wait_reason)(struct runtime *runtime, uint64_t futex,
				   const struct stack *stack);
	/* No stack older than TIME will come. Sites must last until then. True if it freed any. */
	bool (*forget_before)(struct runtime *runtime, uint64_t time);
};

/* All of the bytes, or false. Nothing is cached. */
static inline bool runtime_read(const struct runtime *runtime, uint64_t address, void *out,
				size_t size)
{
	return runtime->memory.read(&runtime->memory, address, out, size);
}
