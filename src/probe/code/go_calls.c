#include "probe/code/go_calls.h"

#include "base/text.h"
#include "probe/code/exits.h"

/* Even for a huge frame, the stack is checked within so many instructions. */
#define MAX_CHECK_INSTRUCTIONS 8

/* Whether straight code leads from ADDRESS to the call that grows the stack. */
static bool grows_stack(const struct disassembly *code, uint64_t address)
{
	const struct instruction *at = disassembly_at(code, address);
	struct go_function callee;

	while (at && at->flow == FLOW_ON)
		at = disassembly_at(code, at->address + at->size);
	return at && at->flow == FLOW_CALL &&
	       go_table_find(binary_go_table(code->binary), at->target, &callee) &&
	       starts_with(callee.name, "runtime.morestack");
}

/* The check's last branch, or NULL if the function has none. */
static const struct instruction *find_stack_check(const struct disassembly *code)
{
	const struct instruction *check = NULL;

	vec_for_each(at, &code->instructions) {
		if (at->flow == FLOW_BRANCH && grows_stack(code, at->target))
			check = at;
		else if (at->flow != FLOW_ON ||
			 at - code->instructions.items == MAX_CHECK_INSTRUCTIONS)
			break;
	}
	return check;
}

static bool loops_to_start(const struct disassembly *code)
{
	vec_for_each(at, &code->instructions)
		if (is_direct_jump(at) && at->target == code->instructions.items->address)
			return true;
	return false;
}

/*
 * A function starts again after its stack has grown, or its goroutine was preempted there. So a
 * call begins where it passes the check, which leaves the stack and the arguments as they were.
 */
static struct code_site find_entry(struct binary *binary, const struct function *function)
{
	auto_with(disassembly_free) struct disassembly code = {.binary = binary};
	const bool is_decoded = disassembly_add(&code, function->code);
	const struct instruction *check = is_decoded ? find_stack_check(&code) : NULL;

	if (check && check->probing == PROBING_EMULATED) {
		struct code_site site = site_on(check, PG_AT_ENTRY);

		site.guard = guard_of(check, false);
		return site;
	}

	const uint64_t address = find_same_state(binary, function, 0);

	return (struct code_site){
		.address = address,
		.point = is_decoded && loops_to_start(&code) ? PG_AT_LOOP_ENTRY : PG_AT_ENTRY,
		.single_stepped = probing_at(binary, address) == PROBING_STEPPED,
	};
}

const char *go_call_places_find(struct binary *binary, const struct function *function,
				struct call_needs needs, struct call_places *places)
{
	const struct code_site entry = find_entry(binary, function);

	places->values = (struct entry_site){.site = entry, .is_go = true};
	places->entries_loop = entry.point == PG_AT_LOOP_ENTRY;
	if (entry.address)
		vec_push(&places->entries.all, entry);
	else if (needs.entry)
		return "the kernel could run its first instruction wrongly under a probe; "
		       "probe a function that calls it";
	if (!needs.returns)
		return NULL;

	const struct exits exits = exits_find(binary, function, entry.address, needs.value);

	places->exits = exits.sites;
	places->may_unwind = true;
	if (exits.leaves)
		return "its calls may end in code that cannot be known; probe a function that "
		       "calls it, or one that it calls";
	return NULL;
}

void go_find_unwinding_sites(struct binary *binary, struct code_sites *sites)
{
	static const char *const names[] = {"runtime.gopanic", "runtime.Goexit"};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		auto_with(functions_free) struct functions found = {};
		struct error ignored;

		if (functions_find(binary, names[i], &found, &ignored))
			continue;

		struct code_site site = find_entry(binary, found.all.items);

		site.point = PG_AT_CATCH;
		if (site.address)
			vec_push(&sites->all, site);
	}
}
