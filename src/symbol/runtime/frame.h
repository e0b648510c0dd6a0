/* What the unwinder and a runtime tell each other about one frame of generated code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "symbol/site.h"

struct generated_frame {
	uint64_t time;
	/* What the address alone tells. */
	const struct resolved_site *native;
	/* NULL in the kernel's walk of frame pointers, where only the IP is known. */
	const struct stack_memory *memory;
	uint64_t *registers;
	bool exact;	    /* the IP is of the next instruction, and not a return address */
	bool has_registers; /* those that C's calls preserve are this frame's */
	/* The site of the call that would return to ADDRESS, or NULL if none could. */
	const struct resolved_site *(*call_before)(const struct generated_frame *frame,
						   uint64_t address);
	/* MODULE_JIT, MODULE_FILE or MODULE_UNKNOWN. It reads nothing, so ADDRESS may be any word.
	 */
	enum module_kind (*code_at)(const struct generated_frame *frame, uint64_t address);
	const void *walk;

	/* The runtime sets the rest, and turns REGISTERS into the caller's. */
	enum step step;
	const struct resolved_site *site;   /* in place of NATIVE, or NULL */
	const struct resolved_site *served; /* the function whose frame NATIVE runs on, or NULL */
	bool breaks_chain;		    /* frame pointers may skip callers of this frame */
};
