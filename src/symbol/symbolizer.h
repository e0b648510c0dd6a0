/*
 * Turns raw stacks into named ones. One thread uses a symbolizer.
 *
 * unwind/ walks a stack, and asks the resolver about each address. space/ knows what was mapped
 * there at the time, and names/ gives the function: of an ELF file, a JIT map or the kernel.
 * runtime/ adds the frames of languages such as Python.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/notice.h"
#include "model/reason.h"
#include "model/stack.h"
#include "model/tracking.h"
#include "runtime/go.h"

struct symbolizer;

/* DATA_MAPPINGS is for symbolizer_data_mapping(). Nothing is read until it is needed. */
struct symbolizer *symbolizer_new(bool data_mappings);
void symbolizer_free(struct symbolizer *symbolizer);
/* NOTIFIER hears of runtimes that cannot be read, and BPF's map of those that can. */
void symbolizer_connect(struct symbolizer *symbolizer, struct notifier *notifier, int runtimes_fd);

/* Learns a running process's mappings from /proc, and keeps hold of its files. */
void symbolizer_scan(struct symbolizer *symbolizer, uint32_t pid);
/* Records come in time order, and may repeat what a scan has found. */
void symbolizer_track(struct symbolizer *symbolizer, const struct tracking *tracking);

/* Takes each stack as it arrives: what BPF has copied for a runtime may serve later ones. */
void symbolizer_note(struct symbolizer *symbolizer, const struct raw_stack *raw);

/*
 * Unwinds and names RAW by what was mapped at its time, which may be long past. Equal stacks are
 * the same object. The caller releases the result, which is never NULL.
 */
struct stack *symbolizer_stack(struct symbolizer *symbolizer, const struct raw_stack *raw);

/* Whether RAW's names may not keep until its window ends, as in a runtime that moves its code. */
bool symbolizer_is_urgent(struct symbolizer *symbolizer, const struct raw_stack *raw);

/*
 * The reason for a wait that belongs to the runtime of PID, a process in the target, such as
 * REASON_GIL; else REASON_OTHER. FUTEX is the address waited on, or 0. STACK may be NULL.
 */
enum reason symbolizer_wait_reason(struct symbolizer *symbolizer, uint32_t pid, uint64_t time,
				   uint64_t futex, const struct stack *stack);

/*
 * The kernel stack of a wake-up, from a tracepoint, with the tracing frames cut. If it ran in a
 * hard interrupt, the interrupted task's frames are cut too and *INTERRUPT is a static name of at
 * most 15 bytes, such as "[timer]", "[disk]", "[network]" or "[interrupt]"; else it is NULL.
 */
struct stack *symbolizer_waker(struct symbolizer *symbolizer, const uint64_t *kernel, size_t count,
			       const char **interrupt);

/* A stack of one frame, such as "[queue]", for time that was no thread's. The caller releases it.
 */
struct stack *symbolizer_marker(struct symbolizer *symbolizer, const char *name);

/* Reads the goroutine at ADDRESS as it is now, for the caller to free. NULL unless it is parked. */
struct pg_saved_goroutine *symbolizer_parked_goroutine(struct symbolizer *symbolizer, uint32_t pid,
						       uint64_t time, uint64_t address);

/* "[heap]", "[stack]", "[anon]", "[unknown]" or a path; valid until the next call of any kind. */
const char *symbolizer_data_mapping(struct symbolizer *symbolizer, uint32_t pid, uint64_t time,
				    uint64_t address);

/* No stack older than TIME will come: frees dead processes, and caches that have long been idle. */
void symbolizer_forget_before(struct symbolizer *symbolizer, uint64_t time);
