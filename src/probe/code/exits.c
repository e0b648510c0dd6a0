#include "probe/code/exits.h"

#include "arch/registers.h"
#include "elf/binary.h"
#include "probe/code/callers.h"

#define MAX_PARTS 32
#define MAX_EXITS 256

/* For each instruction, whether direct control flow leads there from ADDRESS. */
static bool *find_reachable(const struct disassembly *code, uint64_t address)
{
	bool *reached = xcalloc(code->instructions.count, sizeof(bool));
	VEC(uint64_t) pending = {};

	vec_push(&pending, address);
	while (pending.count) {
		const struct instruction *at = disassembly_at(code, pending.items[--pending.count]);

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
static bool is_in_loop(const struct disassembly *code, const struct instruction *branch)
{
	auto_free bool *reached = find_reachable(code, branch->target);

	return reached[branch - code->instructions.items];
}

/* The search for one function's exits. */
struct exit_search {
	struct disassembly code;
	VEC(struct range) shared; /* the parts of other functions */
	uint64_t entry;
	bool need_value;
	bool has_inner_jumps; /* indirect ones, which could land anywhere */
};

static void exit_search_free(struct exit_search *search)
{
	disassembly_free(&search->code);
	vec_free(&search->shared);
}

static bool is_shared(const struct exit_search *search, uint64_t address)
{
	vec_for_each(range, &search->shared)
		if (range_holds(*range, address))
			return true;
	return false;
}

/* Walks back from RET, over the epilogue, to a nop or a branch that falls into it. */
static bool move_exit(const struct exit_search *search, const struct instruction *ret,
		      struct code_site *site)
{
	const struct disassembly *code = &search->code;
	const struct instruction *at = ret;
	int32_t popped = 0;

	do {
		if (at == code->instructions.items || ret - at > MAX_SKIPPED ||
		    at[-1].address + at[-1].size != at->address)
			return false;
		at--;
		if (at->address == search->entry || (!at->is_plain && at->flow != FLOW_BRANCH) ||
		    (at->written == REGISTER_RESULT && search->need_value))
			return false;
		popped += at->popped;
	} while (at->is_plain && !is_cheap_site(code, at));
	if (at->flow == FLOW_BRANCH &&
	    (!can_guard(at) || !disassembly_holds(code, at->target) || is_in_loop(code, at)))
		return false;
	if (is_entered_between(code, at->address, ret->address))
		return false;
	*site = site_on(at, site->point);
	site->frame_offset = popped;
	site->guard = guard_of(at, false);
	return true;
}

static void add_exit(const struct exit_search *search, const struct instruction *ret,
		     struct exits *exits)
{
	struct code_site site =
		site_on(ret, is_shared(search, ret->address) ? PG_AT_SHARED_EXIT : PG_AT_EXIT);

	if ((ret->probing != PROBING_EMULATED && !search->has_inner_jumps &&
	     move_exit(search, ret, &site)) ||
	    ret->probing != PROBING_UNSAFE)
		vec_push(&exits->sites.all, site);
	else
		exits->leaves = true;
}

/* Adds the code that JUMP leaves for, if it is known. */
static void follow_jump(struct exit_search *search, struct instruction jump)
{
	struct binary *binary = search->code.binary;
	const struct range range = binary_function_at(binary, jump.target);

	if (binary_is_in_plt(binary, jump.target) || search->code.parts.count == MAX_PARTS ||
	    !disassembly_add(&search->code, range))
		return;
	/* With its frame still there, a function jumps only to a part of itself. */
	if (is_shared(search, jump.address) || !has_frame_at(binary, jump.address))
		vec_push(&search->shared, range);
}

static bool gather_code(struct exit_search *search, const struct function *function)
{
	struct disassembly *code = &search->code;

	if (!disassembly_add(code, function->code))
		return false;
	if (function->cold.start)
		disassembly_add(code, function->cold);
	/* The list grows while it is walked. */
	for (size_t i = 0; i < code->instructions.count; i++) {
		struct instruction at = code->instructions.items[i];

		if (is_direct_jump(&at) && !disassembly_holds(code, at.target))
			follow_jump(search, at);
		if (at.flow == FLOW_INDIRECT && (has_frame_at(code->binary, at.address) ||
						 binary_is_go_code(code->binary, at.address)))
			code->instructions.items[i].is_switch = true;
		search->has_inner_jumps |= code->instructions.items[i].is_switch;
	}
	return true;
}

/* A jump into the middle of an instruction shows that data was decoded, but for a prefix. */
static bool lands_on_instruction(const struct disassembly *code, const struct instruction *jump)
{
	const struct instruction *before = disassembly_at(code, jump->target - 1);

	return disassembly_at(code, jump->target) || (before && before->has_optional_prefix);
}

static bool has_handlers(const struct disassembly *code)
{
	const struct eh_functions *functions = eh_frame_functions(binary_eh_frame(code->binary));

	vec_for_each(frame, &functions->all)
		if (frame->has_handlers && disassembly_holds(code, frame->start))
			return true;
	return false;
}

/* A switch has cases that nothing else leads to. Without them, its table is of functions. */
static bool has_cases(const struct disassembly *code, const bool *reached)
{
	vec_for_each(at, &code->instructions)
		if (!reached[at - code->instructions.items] && !at->is_padding)
			return true;
	return false;
}

/* Whether control may pass from AT to code that is not known. */
static bool leaves_at(const struct disassembly *code, const struct instruction *at,
		      const bool *reached)
{
	const bool falls_off = !disassembly_holds(code, at->address + at->size);

	switch (at->flow) {
	case FLOW_ON:
		/* Padding may follow a call that never returns. */
		return falls_off &&
		       (!at->is_padding || at == code->instructions.items ||
			(reached[at - code->instructions.items] && at[-1].flow != FLOW_CALL));
	case FLOW_JUMP:
		return !disassembly_holds(code, at->target);
	case FLOW_BRANCH:
		return falls_off || !disassembly_holds(code, at->target);
	case FLOW_INDIRECT:
		return !at->is_switch ||
		       (!has_frame_at(code->binary, at->address) && !has_cases(code, reached));
	case FLOW_CALL:
		/* A retpoline calls into itself, and its return is a jump. */
		return disassembly_holds(code, at->target) &&
		       binary_function_at(code->binary, at->target).start != at->target;
	case FLOW_RETURN:
		return has_frame_at(code->binary, at->address);
	default:
		return false;
	}
}

/* Whether CODE jumps to FUNCTION's start. In a library, it does so through the PLT. */
static bool jumps_to_start(const struct disassembly *code, const struct function *function,
			   bool leaves)
{
	const uint64_t slot = leaves ? binary_import_slot(code->binary, function->symbol) : 0;
	auto_with(code_sites_free) struct code_sites stubs = {};

	if (slot)
		find_import_jumps(code->binary, slot, &stubs);
	vec_for_each(at, &code->instructions) {
		if (!is_direct_jump(at))
			continue;
		if (at->target == function->code.start)
			return true;
		vec_for_each(stub, &stubs.all)
			if (stub->address - at->target <= LANDING_PAD_BYTES)
				return true;
	}
	return false;
}

struct exits exits_find(struct binary *binary, const struct function *function, uint64_t entry,
			bool need_value)
{
	static const struct exits unknown = {.leaves = true};
	auto_with(exit_search_free) struct exit_search search = {
		.code.binary = binary, .entry = entry, .need_value = need_value};
	const struct disassembly *code = &search.code;
	struct exits exits = {};

	if (!gather_code(&search, function))
		return unknown;

	auto_free bool *reached = find_reachable(code, function->code.start);
	/*
	 * Cases, exception handlers and the return after Go's recover() are entered unseen. Other
	 * unreached bytes may be data.
	 */
	bool trust_all = search.has_inner_jumps || has_handlers(code) ||
			 binary_is_go_code(binary, function->code.start);

	vec_for_each(at, &code->instructions) {
		if (!trust_all && !reached[at - code->instructions.items])
			continue;
		if ((is_direct_jump(at) && disassembly_holds(code, at->target) &&
		     !lands_on_instruction(code, at)) ||
		    (at->flow == FLOW_RETURN && exits.sites.all.count == MAX_EXITS)) {
			code_sites_free(&exits.sites);
			return unknown;
		}
		exits.leaves |= leaves_at(code, at, reached);
		exits.calls |= at->flow == FLOW_CALL;
		exits.clobbers |= at->clobbers;
		if (at->flow == FLOW_RETURN)
			add_exit(&search, at, &exits);
	}
	exits.comes_back = jumps_to_start(code, function, exits.leaves);
	return exits;
}

bool exits_keep_arguments(const struct exits *exits, unsigned int arguments)
{
	for (unsigned int i = 0; i < REGISTER_ARGUMENTS; i++)
		if (arguments >> i & 1 && exits->clobbers >> arch_arguments[i] & 1)
			return false;
	return !(arguments >> REGISTER_ARGUMENTS) && !(arguments && exits->calls);
}
