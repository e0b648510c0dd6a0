#include "symbol/runtime/jvm/compiled.h"

#include "elf/debug_info.h"
#include "symbol/runtime/jvm/method.h"
#include "symbol/unwind/inference.h"

#define PROLOGUE_INSTRUCTIONS 8
#define PROLOGUE_BYTES 128
#define MAX_INSTRUCTIONS_TO_SCOPE 512

struct nmethod_place {
	const struct jvm *jvm;
	const struct code_blob *blob;
	uint64_t pc;
	struct text text;
};

/* It ends when the frame has its size. Before that, a stack bang is made for each page. */
static struct frame_rule prologue_rule(struct nmethod_place *place, uint64_t entry)
{
	struct frame_state state;
	uint64_t target;

	if (place->pc - entry > PROLOGUE_BYTES)
		return (struct frame_rule){0};
	frame_state_init(&state, entry);
	for (int i = 0; i < PROLOGUE_INSTRUCTIONS && state.address < place->pc; i++) {
		const enum path_step next = frame_state_step(&state, &place->text, &target);

		if (next != PATH_ON && next != PATH_BRANCH)
			return (struct frame_rule){0};
	}
	return state.address == place->pc ? frame_state_rule_here(&state) : (struct frame_rule){0};
}

/*
 * The compiler records scopes only at calls and safepoints. Between them, the one to go by is the
 * next that the thread would come to, and not the next in memory, which may be for a rare trap.
 */
static uint32_t next_scope(struct nmethod_place *place)
{
	struct frame_state state;
	uint64_t latest_branch = 0;
	uint32_t scope = 0;

	frame_state_init(&state, place->pc);
	for (int i = 0; i < MAX_INSTRUCTIONS_TO_SCOPE && !scope; i++) {
		const uint64_t from = state.address;
		uint64_t target = 0;
		const enum path_step next = frame_state_step(&state, &place->text, &target);

		if (next != PATH_ON && next != PATH_BRANCH && next != PATH_PERHAPS)
			break;
		if (target > from)
			latest_branch = target;
		/* A jump back closes a loop, which some branch within it leaves. */
		if (state.address <= from && latest_branch > from)
			state.address = latest_branch;
		scope = blob_scope_at(place->jvm, place->blob, state.address);
	}
	return scope;
}

/* Returns how many, innermost first; or 0 if they do not end in the blob's own method. */
static size_t read_scopes(struct jvm *jvm, const struct code_blob *blob, uint32_t scope,
			  uint64_t time, struct frame frames[MAX_INLINED_FRAMES])
{
	const struct java_method *methods[MAX_INLINED_FRAMES];
	uint32_t indexes[MAX_INLINED_FRAMES];
	size_t count = 0;

	for (; scope && count < MAX_INLINED_FRAMES; count++) {
		struct bytes stream = bytes_part(blob->scopes, scope, blob->scopes.size - scope);

		scope = jvm_next_number(jvm, &stream);

		const uint32_t slot = jvm_next_number(jvm, &stream) - 1;
		const uint32_t index = jvm_next_number(jvm, &stream);

		/* Indexes are stored one up, for a -1 that means the method's entry. */
		indexes[count] = index ? index - 1 : 0;
		methods[count] =
			jvm_method(jvm, bytes_word(blob->metadata, slot * WORD_BYTES), time);
		if (!methods[count])
			return 0;
	}
	if (scope || !count || methods[count - 1]->object.address != blob->method)
		return 0;
	for (size_t i = 0; i < count; i++)
		frames[i] = jvm_method_frame(jvm, methods[i], indexes[i]);
	return count;
}

static struct resolved_site *site_of(struct jvm *jvm, const struct code_blob *blob,
				     uint64_t address, uint32_t scope, uint32_t index,
				     uint64_t time)
{
	struct frame frames[MAX_INLINED_FRAMES];
	size_t count = read_scopes(jvm, blob, scope, time, frames);
	const struct java_method *method = count ? NULL : jvm_method(jvm, blob->method, time);

	if (method)
		frames[count++] = jvm_method_frame(jvm, method, index);
	return count ? site_new(jvm->module, address, frames, count) : NULL;
}

static struct resolved_site *read_site(struct jvm *jvm, const struct code_blob *blob, uint64_t pc,
				       bool exact, uint64_t time)
{
	struct nmethod_place place = {jvm, blob, .pc = pc};
	uint32_t scope = blob_scope_at(jvm, blob, pc);
	struct frame_rule rule = {0};
	bool is_entering = false;

	blob_text(blob, &place.text);
	if (!exact && !scope && !arch_follows_call(&place.text, pc))
		return NULL;
	if (exact) {
		rule = pc < blob->entry ? arch_frameless_rule()
					: prologue_rule(&place, blob->entry);
		is_entering = rule.top.kind;
		if (!rule.top.kind)
			rule = prologue_rule(&place, blob->osr_entry);
		if (!rule.top.kind)
			rule = infer_epilogue(&place.text, pc);
	}
	is_entering &= rule.top.offset < blob->frame_size;
	if (!scope && !is_entering)
		scope = next_scope(&place);

	struct resolved_site *site =
		site_of(jvm, blob, pc - !exact, scope, is_entering ? 0 : NO_BYTECODE, time);

	if (site && rule.top.kind)
		site->rule = unwind_rule_new(rule);
	return site;
}

const struct resolved_site *jvm_compiled_site(struct jvm *jvm, struct code_blob *blob, uint64_t pc,
					      bool exact, uint64_t time)
{
	const uint64_t key = (pc - blob->object.address) << 1 | exact;
	struct resolved_site *site = map_get(&blob->object.sites, key);

	if (site || objects_are_full(&jvm->objects))
		return site;
	/* Its methods must be as read after it was, or they may be those that they replaced. */
	site = read_site(jvm, blob, pc, exact, MAX(time, blob->object.first_seen));
	return site ? objects_add_site(&jvm->objects, &blob->object, key, site) : NULL;
}
