#include "probe/code/entry.h"

#include "arch/registers.h"

#define STACK_ARGUMENTS (~0U << REGISTER_ARGUMENTS)

/* A switch inside a frame cannot lead back to where there is none. */
static bool may_switch_without_frame(const struct disassembly *code)
{
	vec_for_each(instruction, &code->instructions)
		if (instruction->is_switch && !has_frame_at(code->binary, instruction->address))
			return true;
	return false;
}

/* HOLDS says, for each register, whose value from the function's entry it now has. */
static bool locate_arguments(const int holds[GENERAL_REGISTERS], unsigned int arguments,
			     struct entry_site *entry)
{
	for (int i = 0; i < REGISTER_ARGUMENTS; i++) {
		int passed = arch_arguments[i];
		int now = 0;

		if (!(arguments >> i & 1) || holds[passed] == passed)
			continue;
		while (now < GENERAL_REGISTERS && holds[now] != passed)
			now++;
		if (now == GENERAL_REGISTERS)
			return false;
		entry->moved_to[passed] = now + 1;
	}
	return true;
}

static void trace_registers(const struct instruction *at, int holds[GENERAL_REGISTERS])
{
	const int copied = at->copied != NO_REGISTER ? holds[at->copied] : NO_REGISTER;

	for (int i = 0; i < GENERAL_REGISTERS; i++)
		if (at->clobbers >> i & 1)
			holds[i] = NO_REGISTER;
	if (at->written != NO_REGISTER)
		holds[at->written] = copied;
}

/* Whether AT, which straight code leads to from the first instruction, can stand for that. */
static bool move_entry_to(const struct disassembly *code, const struct instruction *at,
			  unsigned int arguments, struct entry_site *entry)
{
	int holds[GENERAL_REGISTERS];
	struct entry_site moved = *entry;

	for (int i = 0; i < GENERAL_REGISTERS; i++)
		holds[i] = i;
	for (const struct instruction *skipped = code->instructions.items; skipped < at;
	     skipped++) {
		if (skipped->stores && arguments & STACK_ARGUMENTS)
			return false;
		trace_registers(skipped, holds);
	}
	moved.site = site_on(at, entry->site.point);
	if (holds[REGISTER_SP] != REGISTER_SP || !locate_arguments(holds, arguments, &moved))
		return false;
	*entry = moved;
	return true;
}

static bool is_only_reached_from_start(const struct disassembly *code, const struct instruction *at)
{
	return !may_switch_without_frame(code) &&
	       !is_entered_between(code, code->instructions.items->address, at->address);
}

/* The first instruction that a probe can go on, if straight code leads there; or NULL. */
static const struct instruction *first_safe(const struct disassembly *code)
{
	vec_for_each(at, &code->instructions) {
		if (at->probing != PROBING_UNSAFE)
			return at;
		if (at->flow != FLOW_ON)
			break;
	}
	return NULL;
}

static const struct instruction *first_cheap(const struct disassembly *code,
					     const struct instruction *from)
{
	const struct instruction *end = code->instructions.items + code->instructions.count;

	for (const struct instruction *at = from; at < end && at - from <= MAX_SKIPPED; at++) {
		if (is_cheap_site(code, at))
			return at;
		if (!at->is_plain || at->popped)
			break;
	}
	return NULL;
}

static bool jumps_back_to(const struct disassembly *code, const struct instruction *last)
{
	vec_for_each(at, &code->instructions)
		if (is_direct_jump(at) && at->target >= code->instructions.items->address &&
		    at->target <= last->address)
			return true;
	return false;
}

static struct entry_site unmoved_entry(struct binary *binary, const struct function *function)
{
	const enum probing probing = probing_at_entry(binary, function->code.start);

	return (struct entry_site){
		.site = {.address = probing == PROBING_UNSAFE ? 0 : function->code.start,
			 .point = PG_AT_ENTRY,
			 .single_stepped = probing == PROBING_STEPPED},
	};
}

struct entry_site entry_find(struct binary *binary, const struct function *function,
			     unsigned int arguments)
{
	auto_with(disassembly_free) struct disassembly code = {.binary = binary};
	struct entry_site entry = unmoved_entry(binary, function);

	if (!disassembly_add(&code, function->code))
		return entry;
	if (function->cold.start)
		disassembly_add(&code, function->cold);

	const struct instruction *safe = first_safe(&code);
	const struct instruction *cheap = safe ? first_cheap(&code, safe) : NULL;

	if (!safe)
		return entry;
	if (jumps_back_to(&code, safe))
		entry.site.point = PG_AT_LOOP_ENTRY;
	if (cheap && cheap != code.instructions.items && is_only_reached_from_start(&code, cheap) &&
	    move_entry_to(&code, cheap, arguments, &entry))
		return entry;
	/* In a loop, the registers hold the arguments only at the first turn. */
	if (!entry.site.address && (is_only_reached_from_start(&code, safe) ||
				    (entry.site.point == PG_AT_LOOP_ENTRY && !arguments)))
		move_entry_to(&code, safe, arguments, &entry);
	return entry;
}

static uint64_t skip_unsafe(const struct disassembly *code, uint64_t address, bool only_padding)
{
	const struct instruction *at = disassembly_at(code, address);

	while (at && at->probing == PROBING_UNSAFE && at->flow == FLOW_ON && !at->clobbers &&
	       (at->is_padding || !only_padding))
		at = disassembly_at(code, at->address + at->size);
	if (!at || at->probing == PROBING_UNSAFE ||
	    (at->address != address && is_entered_between(code, address, at->address)))
		return 0;
	return at->address;
}

uint64_t find_same_state(struct binary *binary, const struct function *function, uint64_t within)
{
	auto_with(disassembly_free) struct disassembly code = {.binary = binary};

	if (!within && probing_at_entry(binary, function->code.start) != PROBING_UNSAFE)
		return function->code.start;
	disassembly_add(&code, function->code);
	return skip_unsafe(&code, function->code.start + within, false);
}

uint64_t skip_padding(struct binary *binary, uint64_t address)
{
	auto_with(disassembly_free) struct disassembly code = {.binary = binary};

	if (probing_at(binary, address) != PROBING_UNSAFE)
		return address;
	disassembly_reach(&code, address);
	return skip_unsafe(&code, address, true);
}
