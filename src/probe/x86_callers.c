/* Who calls a function, and where a probe sees such a call return. */
#include <string.h>
#include <sys/param.h>

#include "probe/x86.h"

#define CHUNK_SIZE (1 << 18)
/* Of the bytes before an operand, those that tell what instruction it may belong to. */
#define OPCODE_SIZE 2
#define MAX_MENTIONS (MAX_CALL_SITES + 8)
/* A signal's frame leaves so much below the stack pointer alone, and the return address with it. */
#define RED_ZONE_SIZE 128
#define PLT_ENTRY_ALIGNMENT 8
#define ENDBR_SIZE 4

/* Bytes that may be a 32-bit distance to some address. */
struct mention {
	uint64_t end;
	uint8_t opcode[OPCODE_SIZE];
};

/* A search of a file's bytes, which needs no decoding, and can only find too much. */
struct mentions {
	uint64_t address;
	VEC(struct mention) relative;
	bool is_stored; /* whole: in data, a relocation, a dynamic symbol or a constant */
};

static void mentions_free(struct mentions *mentions)
{
	vec_free(&mentions->relative);
}

static void scan_code(struct mentions *mentions, const uint8_t *bytes, size_t size, uint64_t start,
		      bool is_fixed)
{
	for (size_t at = OPCODE_SIZE; at + sizeof(int32_t) <= size; at++) {
		const uint64_t end = start + at + sizeof(int32_t);
		int32_t word;

		memcpy(&word, bytes + at, sizeof(word));
		mentions->is_stored |= is_fixed && (uint64_t)word == mentions->address;
		if (end + word == mentions->address && mentions->relative.count < MAX_MENTIONS)
			vec_push(&mentions->relative,
				 (struct mention){end, {bytes[at - 2], bytes[at - 1]}});
	}
}

static struct mentions find_mentions(const struct binary *binary, uint64_t address)
{
	/* Chunks overlap, so that each operand is whole in just one of them. */
	const size_t overlap = OPCODE_SIZE + sizeof(int32_t) - 1;
	auto_free uint8_t *chunk = xmalloc(CHUNK_SIZE + overlap);
	struct mentions mentions = {.address = address};

	vec_for_each(segment, &binary->segments) {
		for (uint64_t at = 0; at < segment->p_filesz; at += CHUNK_SIZE) {
			const size_t size = MIN(CHUNK_SIZE + overlap, segment->p_filesz - at);

			if (!binary_read(binary, segment->p_vaddr + at, chunk, size)) {
				mentions.is_stored = true;
				break;
			}
			mentions.is_stored |= !!memmem(chunk, size, &address, sizeof(address));
			if (segment->p_flags & PF_X)
				scan_code(&mentions, chunk, size, segment->p_vaddr + at,
					  binary->header.e_type == ET_EXEC);
		}
	}
	return mentions;
}

/* The instruction that ends at END, in a function that decodes from its start; or NULL. */
static const struct instruction *instruction_before(struct code *code, uint64_t end)
{
	code_reach(code, end - 1);
	for (uint64_t address = end - 1; code_holds(code, address); address--) {
		const struct instruction *at = code_at(code, address);

		if (at)
			return address + at->size == end ? at : NULL;
	}
	return NULL;
}

static void add_caller(const struct instruction *at, struct callers *callers)
{
	const bool is_call = at->flow == FLOW_CALL;
	struct caller caller = {at->address, is_call ? at->address + at->size : 0, {}};

	if (at->probing == PROBING_EMULATED) {
		caller.site = site_on(at, is_call ? PG_AT_CALL : PG_AT_ENTRY);
		caller.site.frame_offset = is_call ? -(int)sizeof(uint64_t) : 0;
		caller.site.guard = guard_of(at, true);
	}
	vec_push(&callers->all, caller);
}

static bool is_transfer_opcode(const struct mention *mention)
{
	const uint8_t last = mention->opcode[1];

	return last == 0xe8 || last == 0xe9 || (mention->opcode[0] == 0x0f && last >> 4 == 8);
}

void arch_find_callers(struct binary *binary, uint64_t function, struct callers *callers)
{
	auto_with(mentions_free) struct mentions mentions = find_mentions(binary, function);
	auto_with(code_clear) struct code code = {.binary = binary};

	callers->is_complete = !mentions.is_stored && mentions.relative.count <= MAX_CALL_SITES &&
			       code_add_neighbours(&code, (struct range){function, function});
	vec_for_each(at, &code.instructions)
		if (is_direct_jump(at) && at->size < PG_CALL_SIZE && at->target == function)
			add_caller(at, callers);
	vec_for_each(mention, &mentions.relative) {
		const struct instruction *at = instruction_before(&code, mention->end);

		if (at && at->flow != FLOW_ON && at->target == function)
			add_caller(at, callers);
		else if (at ||
			 (is_transfer_opcode(mention) && !code_holds(&code, mention->end - 1)))
			callers->is_complete = false;
	}
}

static bool is_call_through(const struct mention *mention)
{
	return mention->opcode[0] == 0xff && mention->opcode[1] == 0x15;
}

static bool is_jump_through(const struct mention *mention)
{
	return mention->opcode[0] == 0xff && mention->opcode[1] == 0x25;
}

/* The jump in a PLT entry follows at most a bnd prefix and an endbr64. */
static uint64_t plt_entry_of(const struct mention *jump)
{
	return (jump->end - OPCODE_SIZE - sizeof(int32_t)) & -PLT_ENTRY_ALIGNMENT;
}

void arch_find_import_callers(struct binary *binary, uint64_t slot, struct callers *callers)
{
	auto_with(mentions_free) struct mentions mentions = find_mentions(binary, slot);

	vec_for_each(mention, &mentions.relative) {
		if (is_jump_through(mention) && binary_is_in_plt(binary, mention->end - 1))
			arch_find_callers(binary, plt_entry_of(mention), callers);
		else if (is_call_through(mention))
			vec_push(&callers->all, (struct caller){.return_address = mention->end});
	}
	callers->is_complete = false;
}

/* Not every linker describes the PLT in the unwind table, but its entries are aligned. */
static uint64_t jump_in_plt(const struct binary *binary, const struct mention *jump)
{
	const uint64_t entry = plt_entry_of(jump);
	uint8_t first[ENDBR_SIZE];

	return binary_read(binary, entry, first, sizeof(first)) &&
			       !memcmp(first, "\xf3\x0f\x1e\xfa", sizeof(first))
		       ? entry + sizeof(first)
		       : entry;
}

void arch_find_import_jumps(struct binary *binary, uint64_t slot, struct code_sites *sites)
{
	auto_with(mentions_free) struct mentions mentions = find_mentions(binary, slot);
	auto_with(code_clear) struct code code = {.binary = binary};

	vec_for_each(mention, &mentions.relative) {
		struct code_site site = {.single_stepped = true};

		if (is_jump_through(mention) && binary_is_in_plt(binary, mention->end - 1)) {
			site.address = jump_in_plt(binary, mention);
		} else if (is_call_through(mention) && instruction_before(&code, mention->end)) {
			site.address = instruction_before(&code, mention->end)->address;
			site.frame_offset = -(int)sizeof(uint64_t);
		}
		if (site.address && arch_probing_at(binary, site.address) == PROBING_STEPPED)
			vec_push(&sites->all, site);
	}
}

bool arch_find_return_site(struct binary *binary, uint64_t return_address, bool need_value,
			   struct code_site *site)
{
	auto_with(code_clear) struct code code = {.binary = binary};
	const struct instruction *call = instruction_before(&code, return_address);
	const struct instruction *end = code.instructions.items + code.instructions.count;
	const struct instruction *best = NULL;
	int32_t popped = sizeof(uint64_t);

	if (!call || call->flow != FLOW_CALL)
		return false;
	for (const struct instruction *at = call + 1; at < end && at - call <= MAX_SKIPPED; at++) {
		if (at->probing != PROBING_UNSAFE && (!best || is_cheap_site(&code, at))) {
			const bool is_join =
				code_is_entered_between(&code, call->address, at->address);

			if (best && is_join && !site->is_join)
				break;
			best = at;
			*site = site_on(at, PG_AT_RETURN_SITE);
			site->frame_offset = -popped;
			site->is_join = is_join;
		}
		popped += at->popped;
		/* To get past an unsafe instruction, it is enough that the stack stays as it is. */
		if (is_cheap_site(&code, at) || popped > RED_ZONE_SIZE ||
		    (need_value && at->clobbers >> AX & 1) ||
		    (!at->is_plain && (best || at->flow != FLOW_ON || at->clobbers >> SP & 1)))
			break;
	}
	return best;
}
