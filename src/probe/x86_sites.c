/*
 * Chooses the instructions to probe. The kernel emulates pushes, nops, calls and jumps, and must
 * single-step the rest at many times the cost, so a probe moves to an emulated instruction nearby
 * wherever that provably fires for the same calls, with the same values.
 */
#include <asm/processor-flags.h>
#include <string.h>

#include "probe/x86.h"

#define MAX_SKIPPED 12
#define MAX_PARTS 32
#define MAX_RETURNS 256

_Static_assert(MAX_RETURNS == 256 && MAX_FUNCTION_SIZE >> 20 == 4, "messages name the limits");

#define UNDECODABLE "its instructions cannot all be decoded"

static bool is_direct_jump(const struct instruction *instruction)
{
	return instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
}

/* A nop may be a USDT site, which cannot share its address with a probe of another kind. */
static bool is_cheap_site(const struct code *code, const struct instruction *instruction)
{
	return instruction->is_emulated &&
	       !(instruction->is_plain && binary_has_section(code->binary, ".note.stapsdt"));
}

/* A switch inside a frame cannot lead back to where there is none. */
static bool may_switch_without_frame(const struct code *code)
{
	vec_for_each(instruction, &code->instructions)
		if (instruction->is_switch && !x86_has_frame_at(code->binary, instruction->address))
			return true;
	return false;
}

/* HOLDS says, for each register, whose value from the function's entry it now has. */
static bool locate_arguments(const enum x86_register holds[ARCH_REGISTERS], unsigned int arguments,
			     struct entry_site *site)
{
	for (unsigned int i = 0; i < REGISTER_ARGUMENTS; i++) {
		enum x86_register passed = x86_arguments[i];
		unsigned int now = 0;

		if (!(arguments >> i & 1) || holds[passed] == passed)
			continue;
		while (now < ARCH_REGISTERS && holds[now] != passed)
			now++;
		if (now == ARCH_REGISTERS)
			return false;
		site->moved_to[passed] = now + 1;
	}
	return true;
}

static bool move_entry(const struct code *code, unsigned int arguments, struct entry_site *site)
{
	const struct instruction *first = code->instructions.items;
	const struct instruction *at = first;
	enum x86_register holds[ARCH_REGISTERS];

	for (unsigned int i = 0; i < ARCH_REGISTERS; i++)
		holds[i] = i;
	for (; !is_cheap_site(code, at); at++) {
		if (!at->is_plain || at->popped || at - first == MAX_SKIPPED ||
		    at == first + code->instructions.count - 1)
			return false;
		if (at->written < ARCH_REGISTERS)
			holds[at->written] =
				at->copied < ARCH_REGISTERS ? holds[at->copied] : NO_REGISTER;
	}
	/* A jump out of the function may have to stand for its return. */
	if (is_direct_jump(at) && !code_holds(code, at->target) &&
	    !binary_function_at(code->binary, at->target).end)
		return false;
	site->address = at->address;
	site->single_stepped = false;
	return !binary_is_in_plt(code->binary, at->target) &&
	       locate_arguments(holds, arguments, site) && !may_switch_without_frame(code) &&
	       !code_is_entered_between(code, first->address, at->address);
}

struct entry_site arch_find_entry(struct binary *binary, const struct function *function,
				  unsigned int arguments)
{
	auto_with(code_clear) struct code code = {.binary = binary};
	struct entry_site first = {
		.address = function->code.start,
		.single_stepped = arch_is_single_stepped(binary, function->code.start),
		.is_go = binary_is_go(binary) && strchr(function->symbol, '.'),
	};

	if (first.is_go || !code_add(&code, function->code))
		return first;
	vec_for_each(instruction, &code.instructions)
		first.starts_loop |=
			is_direct_jump(instruction) && instruction->target == first.address;

	struct entry_site moved = first;

	return first.single_stepped && move_entry(&code, arguments, &moved) ? moved : first;
}

static void add_guard(struct return_site *site, uint64_t flags, uint8_t if_any, uint8_t if_none)
{
	site->guards[site->guard_count++] = (struct pg_term){
		.operand = x86_register_operand(FLAGS),
		.compare = PG_ANY_BIT,
		.number = (int64_t)flags,
		.if_true = if_any,
		.if_false = if_none,
	};
}

/* Lets the site fire only when BRANCH is taken, or only when it is not. */
static void guard_by_branch(struct return_site *site, const struct instruction *branch, bool taken)
{
	static const uint64_t flags[] = {X86_EFLAGS_OF, X86_EFLAGS_CF,
					 X86_EFLAGS_ZF, X86_EFLAGS_CF | X86_EFLAGS_ZF,
					 X86_EFLAGS_SF, X86_EFLAGS_PF};
	/* Conditions come in pairs, of which the odd one is the negation. */
	unsigned int test = branch->condition / 2;
	uint8_t holds = taken != branch->condition % 2 ? PG_ACCEPT : PG_REJECT;
	uint8_t fails = holds == PG_ACCEPT ? PG_REJECT : PG_ACCEPT;

	if (test < ARRAY_SIZE(flags)) {
		add_guard(site, flags[test], holds, fails);
		return;
	}
	/* "Less" is sign unlike overflow, and the last test adds "or equal". */
	if (test > ARRAY_SIZE(flags))
		add_guard(site, X86_EFLAGS_ZF, holds, 1);
	add_guard(site, X86_EFLAGS_SF, site->guard_count + 1, site->guard_count + 2);
	add_guard(site, X86_EFLAGS_OF, fails, holds);
	add_guard(site, X86_EFLAGS_OF, holds, fails);
}

/* For each instruction, whether direct control flow leads there from ADDRESS. */
static bool *find_reachable(const struct code *code, uint64_t address)
{
	bool *reached = xcalloc(code->instructions.count, sizeof(bool));
	VEC(uint64_t) pending = {};

	vec_push(&pending, address);
	while (pending.count) {
		const struct instruction *at = code_at(code, pending.items[--pending.count]);

		if (!at || reached[at - code->instructions.items])
			continue;
		reached[at - code->instructions.items] = true;
		if (is_direct_jump(at))
			vec_push(&pending, at->target);
		if (at->flow == FLOW_ON || at->flow == FLOW_CALL || at->flow == FLOW_BRANCH)
			vec_push(&pending, at->address + at->size);
	}
	vec_free(&pending);
	return reached;
}

/* A probe on a loop's test would fire at every turn. */
static bool is_in_loop(const struct code *code, const struct instruction *branch)
{
	auto_free bool *reached = find_reachable(code, branch->target);

	return reached[branch - code->instructions.items];
}

/* The search for one function's returns. */
struct survey {
	struct code code;
	const struct entry_site *entry;
	struct returns *returns;
	bool has_inner_jumps; /* indirect ones, which could land anywhere */
};

static void survey_free(struct survey *survey)
{
	code_clear(&survey->code);
}

/* Walks back from RET, over the epilogue, to a nop or a branch that falls into it. */
static bool move_return(const struct survey *survey, const struct instruction *ret,
			struct return_site *site)
{
	const struct code *code = &survey->code;
	const struct instruction *at = ret;

	do {
		if (at == code->instructions.items || ret - at > MAX_SKIPPED ||
		    at[-1].address + at[-1].size != at->address)
			return false;
		at--;
		if (at->address == survey->entry->address ||
		    (!at->is_plain && at->flow != FLOW_BRANCH) ||
		    (at->written == AX && survey->returns->need_value))
			return false;
		site->frame_offset += at->popped;
	} while (at->is_plain && !is_cheap_site(code, at));
	if (at->flow == FLOW_BRANCH) {
		if (!at->is_emulated || !code_holds(code, at->target) || is_in_loop(code, at))
			return false;
		guard_by_branch(site, at, false);
	}
	site->address = at->address;
	return !code_is_entered_between(code, at->address, ret->address);
}

static void add_return(struct survey *survey, const struct instruction *instruction)
{
	struct return_site site = {};

	if (instruction->flow != FLOW_RETURN || survey->has_inner_jumps ||
	    !move_return(survey, instruction, &site)) {
		site = (struct return_site){
			.address = instruction->address,
			.single_stepped = !instruction->is_emulated,
			.is_jump = instruction->flow != FLOW_RETURN,
		};
		if (instruction->flow == FLOW_BRANCH)
			guard_by_branch(&site, instruction, true);
	}
	vec_push(&survey->returns->all, site);
}

/* Adds the code that JUMP leaves for, if its returns can count as the function's own. */
static const char *follow_jump(struct survey *survey, struct instruction jump)
{
	struct binary *binary = survey->code.binary;

	if (binary_is_in_plt(binary, jump.target))
		return NULL;

	struct range range = binary_function_at(binary, jump.target);
	bool has_frame = x86_has_frame_at(binary, jump.address);
	/* Unless matched by stack pointer, a callee's returns fire for its other callers too. */
	bool is_wanted = has_frame || range.start != jump.target ||
			 (survey->returns->are_matched && survey->code.parts.count < MAX_PARTS);

	if (is_wanted && survey->code.parts.count < 2UL * MAX_PARTS &&
	    code_add(&survey->code, range))
		return NULL;
	return has_frame ? UNDECODABLE : NULL;
}

static const char *gather_code(struct survey *survey, const struct function *function)
{
	struct code *code = &survey->code;

	if (function->code.end == function->code.start)
		return "the file does not say where it ends";
	if (function->code.end - function->code.start > MAX_FUNCTION_SIZE)
		return "it is over 4 MiB long";
	if (!code_add(code, function->code) ||
	    (function->cold.end > function->cold.start && !code_add(code, function->cold)))
		return UNDECODABLE;
	/* The list grows while it is walked. */
	for (size_t i = 0; i < code->instructions.count; i++) {
		struct instruction at = code->instructions.items[i];
		const char *problem = is_direct_jump(&at) && !code_holds(code, at.target)
					      ? follow_jump(survey, at)
					      : NULL;

		if (problem)
			return problem;
		if (at.flow == FLOW_INDIRECT && x86_has_frame_at(code->binary, at.address))
			code->instructions.items[i].is_switch = true;
		survey->has_inner_jumps |= code->instructions.items[i].is_switch;
	}
	return NULL;
}

/* A jump into the middle of an instruction shows that data was decoded, unless it skips a lock. */
static bool lands_on_instruction(const struct code *code, const struct instruction *jump)
{
	uint8_t skipped;

	return code_at(code, jump->target) ||
	       (code_at(code, jump->target - 1) &&
		binary_read(code->binary, jump->target - 1, &skipped, 1) && skipped == 0xf0);
}

static bool leaves(const struct code *code, const struct instruction *instruction)
{
	if (is_direct_jump(instruction))
		return !code_holds(code, instruction->target) &&
		       (instruction->flow == FLOW_JUMP || instruction->condition >= 0);
	return instruction->flow == FLOW_RETURN ||
	       (instruction->flow == FLOW_INDIRECT && !instruction->is_switch);
}

static bool has_handlers(const struct code *code)
{
	binary_load_frames(code->binary);
	vec_for_each(frame, &code->binary->frames.all)
		if (frame->has_handlers && code_holds(code, frame->start))
			return true;
	return false;
}

const char *arch_find_returns(struct binary *binary, const struct function *function,
			      const struct entry_site *entry, struct returns *returns)
{
	auto_with(survey_free) struct survey survey = {{.binary = binary}, entry, returns, false};
	const struct code *code = &survey.code;
	const char *problem = gather_code(&survey, function);

	if (problem)
		return problem;

	auto_free bool *reached = find_reachable(code, function->code.start);
	/* Cases and exception handlers are entered unseen. Other unreached bytes may be data. */
	bool trust_all = survey.has_inner_jumps || has_handlers(code);

	vec_for_each(at, &code->instructions) {
		if (!trust_all && !reached[at - code->instructions.items])
			continue;
		if (is_direct_jump(at) && code_holds(code, at->target) &&
		    !lands_on_instruction(code, at))
			return UNDECODABLE;
		if (!leaves(code, at))
			continue;
		if (returns->are_matched && at->address == entry->address &&
		    (at->flow == FLOW_JUMP || at->flow == FLOW_INDIRECT))
			return "all that it does is jump to a function that cannot be followed";
		if (returns->all.count == MAX_RETURNS)
			return "it has over 256 return instructions";
		add_return(&survey, at);
	}
	return NULL;
}
