#include "probe/variables.h"

#include <dwarf.h>
#include <errno.h>
#include <string.h>

#define MAX_NESTING 64

/* The symbols of one name, each at another address. */
struct candidates {
	VEC(struct symbol) all;
};

static void candidates_free(struct candidates *candidates)
{
	vec_free(&candidates->all);
}

static const struct symbol *candidate_at(const struct candidates *candidates, uint64_t address)
{
	vec_for_each(candidate, &candidates->all)
		if (candidate->address == address)
			return candidate;
	return NULL;
}

static void list_candidates(struct binary *binary, const char *name, struct candidates *candidates)
{
	const size_t length = strlen(name);

	binary_load_symbols(binary);
	vec_for_each(symbol, &binary->symbols)
		if (symbol->is_defined && !strncmp(symbol->name, name, length) &&
		    (!symbol->name[length] || symbol->name[length] == '@') &&
		    !candidate_at(candidates, symbol->address))
			vec_push(&candidates->all, *symbol);
}

/* 0 unless DIE is a variable at a fixed address. */
static uint64_t address_of(Dwarf_Die *die)
{
	Dwarf_Attribute location;
	Dwarf_Attribute entry;
	Dwarf_Addr address;
	Dwarf_Op *operation;
	size_t count;

	if (dwarf_tag(die) != DW_TAG_variable ||
	    dwarf_getlocation(dwarf_attr(die, DW_AT_location, &location), &operation, &count) ||
	    count != 1)
		return 0;
	if (operation->atom == DW_OP_addr)
		return operation->number;
	if (operation->atom != DW_OP_addrx ||
	    dwarf_getlocation_attr(&location, operation, &entry) ||
	    dwarf_formaddr(&entry, &address))
		return 0;
	return address;
}

/* By address and not by name, since a function's own static variable has a suffix in its symbol. */
static const struct symbol *defined_in(Dwarf_Die *unit, const struct candidates *candidates)
{
	Dwarf_Die path[MAX_NESTING];
	int depth = dwarf_child(unit, &path[0]) ? -1 : 0;
	Dwarf_Off reached = 0;

	/* Sibling links could lead back over the same entries. */
	while (depth >= 0 && dwarf_dieoffset(&path[depth]) > reached) {
		const uint64_t address = address_of(&path[depth]);

		if (address && candidate_at(candidates, address))
			return candidate_at(candidates, address);
		reached = dwarf_dieoffset(&path[depth]);
		if (depth + 1 < MAX_NESTING && !dwarf_child(&path[depth], &path[depth + 1])) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]))
			depth--;
	}
	return NULL;
}

static const struct symbol *choose_by_dwarf(struct binary *binary, uint64_t site,
					    const struct candidates *candidates)
{
	Dwarf *dwarf = binary_dwarf(binary);
	Dwarf_Die die;

	if (!dwarf)
		return NULL;
	for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL);)
		if (dwarf_haspc(&die, site) == 1)
			return defined_in(&die, candidates);
	return NULL;
}

/* A static function's symbol tells its source file, and what that does not define is global. */
static const struct symbol *choose_by_symbols(const struct binary *binary, uint64_t site,
					      const struct candidates *candidates)
{
	const struct symbol *global = NULL;
	uint32_t source = 0;

	vec_for_each(symbol, &binary->symbols)
		if (symbol_is_function(symbol) && site - symbol->address < symbol->size)
			source = source ?: symbol->source;
	if (!source)
		return NULL;
	vec_for_each(candidate, &candidates->all) {
		if (candidate->source == source)
			return candidate;
		if (!candidate->source)
			global = candidate;
	}
	return global;
}

int variable_find(struct binary *binary, const char *name, uint64_t site, uint64_t *address)
{
	auto_with(candidates_free) struct candidates candidates = {0};

	list_candidates(binary, name, &candidates);
	if (!candidates.all.count)
		return -ENOENT;

	const struct symbol *chosen = candidates.all.count == 1
					      ? candidates.all.items
					      : choose_by_dwarf(binary, site, &candidates)
							?: choose_by_symbols(binary, site, &candidates);

	if (!chosen)
		return -ENOTUNIQ;
	*address = chosen->address;
	return 0;
}
