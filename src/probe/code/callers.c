#include "probe/code/callers.h"

#include <string.h>
#include <sys/param.h>

#include "arch/elf.h"
#include "arch/scan.h"

#define MAX_REFERENCES (MAX_CALL_SITES + 8)

static void references_free(struct references *references)
{
	vec_free(&references->relative);
}

static struct references find_references(const struct binary *binary, uint64_t address)
{
	/* Chunks overlap, so that each operand is whole in just one of them. */
	const size_t chunk_size = SCAN_CHUNK_BYTES + REFERENCE_BYTES - 1;
	auto_free uint8_t *chunk = xmalloc(chunk_size);
	struct references references = {};

	vec_for_each(segment, &binary->segments) {
		for (uint64_t at = 0; at < segment->p_filesz; at += SCAN_CHUNK_BYTES) {
			const struct machine_code raw = {
				.address = segment->p_vaddr + at,
				.bytes = chunk,
				.size = MIN(chunk_size, segment->p_filesz - at)};

			if (!binary_read(binary, raw.address, chunk, raw.size)) {
				references.is_stored = true;
				break;
			}
			references.is_stored |=
				!!memmem(chunk, raw.size, &address, sizeof(address));
			if (segment->p_flags & PF_X)
				arch_find_references(&raw, address, MAX_REFERENCES, &references);
		}
	}
	references.is_stored |= references.has_constant && binary->header.e_type == ET_EXEC;
	return references;
}

/* The instruction that ends at END, in a function that decodes from its start; or NULL. */
static const struct instruction *instruction_before(struct disassembly *code, uint64_t end)
{
	disassembly_reach(code, end - 1);
	for (uint64_t address = end - 1; disassembly_holds(code, address); address--) {
		const struct instruction *at = disassembly_at(code, address);

		if (at)
			return address + at->size == end ? at : NULL;
	}
	return NULL;
}

static void add_caller(const struct instruction *at, struct callers *callers)
{
	const bool is_call = at->flow == FLOW_CALL;
	struct caller caller = {at->address, is_call ? at->address + at->size : 0, {}};

	if (at->flow == FLOW_BRANCH ? can_guard(at) : at->probing == PROBING_EMULATED) {
		caller.site = site_on(at, is_call ? PG_AT_CALL : PG_AT_ENTRY);
		caller.site.frame_offset = is_call ? -CALL_PUSHED_BYTES : 0;
		caller.site.guard = guard_of(at, true);
	}
	vec_push(&callers->all, caller);
}

void callers_find(struct binary *binary, uint64_t function, struct callers *callers)
{
	auto_with(references_free) struct references references = find_references(binary, function);
	auto_with(disassembly_free) struct disassembly code = {.binary = binary};

	callers->is_complete =
		!references.is_stored && references.relative.count <= MAX_CALL_SITES &&
		disassembly_add_neighbours(&code, (struct range){function, function});
	vec_for_each(at, &code.instructions)
		if (is_direct_jump(at) && at->size < LONG_JUMP_BYTES && at->target == function)
			add_caller(at, callers);
	vec_for_each(reference, &references.relative) {
		const struct instruction *at = instruction_before(&code, reference->end);

		if (at && at->flow != FLOW_ON && at->target == function)
			add_caller(at, callers);
		else if (at || (reference->kind == REFERENCE_TRANSFER &&
				!disassembly_holds(&code, reference->end - 1)))
			callers->is_complete = false;
	}
}

static bool is_plt_jump(const struct binary *binary, const struct reference *reference)
{
	return reference->kind == REFERENCE_JUMP_THROUGH &&
	       binary_is_in_plt(binary, reference->end - 1);
}

void callers_find_of_import(struct binary *binary, uint64_t slot, struct callers *callers)
{
	auto_with(references_free) struct references references = find_references(binary, slot);

	vec_for_each(reference, &references.relative) {
		if (is_plt_jump(binary, reference))
			callers_find(binary, arch_plt_entry(reference->end), callers);
		else if (reference->kind == REFERENCE_CALL_THROUGH)
			vec_push(&callers->all, (struct caller){.return_address = reference->end});
	}
	callers->is_complete = false;
}

/* Not every linker describes the PLT in the unwind table, but its entries are aligned. */
static uint64_t jump_in_plt(const struct binary *binary, const struct reference *jump)
{
	const uint64_t entry = arch_plt_entry(jump->end);
	uint8_t first[LANDING_PAD_BYTES];

	return binary_read(binary, entry, first, sizeof(first)) && arch_is_landing_pad(first)
		       ? entry + sizeof(first)
		       : entry;
}

void find_import_jumps(struct binary *binary, uint64_t slot, struct code_sites *sites)
{
	auto_with(references_free) struct references references = find_references(binary, slot);
	auto_with(disassembly_free) struct disassembly code = {.binary = binary};

	vec_for_each(reference, &references.relative) {
		struct code_site site = {};

		if (is_plt_jump(binary, reference)) {
			site.address = jump_in_plt(binary, reference);
		} else if (reference->kind == REFERENCE_CALL_THROUGH &&
			   instruction_before(&code, reference->end)) {
			site.address = instruction_before(&code, reference->end)->address;
			site.frame_offset = -CALL_PUSHED_BYTES;
		}

		const enum probing probing =
			site.address ? probing_at(binary, site.address) : PROBING_UNSAFE;

		site.single_stepped = probing == PROBING_STEPPED;
		if (probing != PROBING_UNSAFE)
			vec_push(&sites->all, site);
	}
}

bool find_return_site(struct binary *binary, uint64_t return_address, bool need_value,
		      struct code_site *site)
{
	auto_with(disassembly_free) struct disassembly code = {.binary = binary};
	const struct instruction *call = instruction_before(&code, return_address);
	const struct instruction *end = code.instructions.items + code.instructions.count;
	const struct instruction *best = NULL;
	int32_t popped = CALL_PUSHED_BYTES;

	if (!call || call->flow != FLOW_CALL)
		return false;
	for (const struct instruction *at = call + 1; at < end && at - call <= MAX_SKIPPED; at++) {
		if (at->probing != PROBING_UNSAFE && (!best || is_cheap_site(&code, at))) {
			const bool is_join = is_entered_between(&code, call->address, at->address);

			if (best && is_join && !site->is_join)
				break;
			best = at;
			*site = site_on(at, PG_AT_RETURN_SITE);
			site->frame_offset = -popped;
			site->is_join = is_join;
		}
		popped += at->popped;
		/*
		 * To get past an unsafe instruction, it is enough that the stack stays as it is.
		 * Beyond the red zone, a signal could overwrite the return address.
		 */
		if (is_cheap_site(&code, at) || popped > RED_ZONE_BYTES ||
		    (need_value && at->clobbers >> REGISTER_RESULT & 1) ||
		    (!at->is_plain &&
		     (best || at->flow != FLOW_ON || at->clobbers >> REGISTER_SP & 1)))
			break;
	}
	return best;
}
