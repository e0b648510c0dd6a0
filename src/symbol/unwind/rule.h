/* How to get from a frame to its caller at one instruction, decoded once and applied often. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "arch/unwind.h"

/* A copy of a thread's stack. */
struct stack_memory {
	uint64_t start;
	const uint8_t *bytes;
	size_t size;
};

static inline bool stack_memory_read(const struct stack_memory *memory, uint64_t address,
				     uint64_t *value)
{
	const uint64_t offset = address - memory->start;

	if (offset >= memory->size || memory->size - offset < sizeof(*value))
		return false;
	memcpy(value, memory->bytes + offset, sizeof(*value));
	return true;
}

/* Whether the word at ADDRESS is above the copy, yet near enough to be on the same stack. */
static inline bool stack_memory_ends_before(const struct stack_memory *memory, uint64_t address)
{
	const uint64_t usual_stack_bytes = 8 << 20;
	const uint64_t offset = address - memory->start;

	return offset < usual_stack_bytes && offset + sizeof(uint64_t) > memory->size;
}

struct unwind_rule;

enum step {
	STEP_CALLER,
	STEP_INTERRUPTED, /* out of a signal frame: the new IP is exact, and SP may be anywhere */
	STEP_OUTERMOST,
	STEP_PAST_COPY, /* the return address lies above the memory that was copied */
	STEP_FAILED,
};

/* Rules are freed with unwind_rule_free(). This one is NULL if FRAME makes no sense. */
struct unwind_rule *unwind_rule_decode(Dwarf_Frame *frame);
/* Without an IP in FROM, the frame is the outermost. */
struct unwind_rule *unwind_rule_new(struct frame_rule from);
void unwind_rule_free(struct unwind_rule *rule);

bool unwind_rule_is_signal_frame(const struct unwind_rule *rule);
bool unwind_rule_counts_from_fp(const struct unwind_rule *rule);
/* Whether the frame holds its caller's frame pointer, with the return address after it. */
bool unwind_rule_has_record(const struct unwind_rule *rule);
/* Whether the frame with these REGISTERS is a link in the chain of frame pointers. */
bool unwind_rule_has_record_at_fp(const struct unwind_rule *rule,
				  const uint64_t registers[REGISTER_COUNT]);
/* Where a record can lie anywhere in its frame, a step by it gives too low an SP. This mends that.
 */
void unwind_rule_place_by_record(const struct unwind_rule *rule,
				 uint64_t registers[REGISTER_COUNT]);

/*
 * Turns REGISTERS into the caller's, and sets *SLOT to where the return address was. After a
 * failure they are unchanged.
 */
enum step unwind_rule_apply(const struct unwind_rule *rule, const struct stack_memory *memory,
			    uint64_t registers[REGISTER_COUNT], uint64_t *slot);
/* The same, for a frame that keeps a frame pointer. */
enum step step_by_frame_pointer(const struct stack_memory *memory,
				uint64_t registers[REGISTER_COUNT], uint64_t *slot);
