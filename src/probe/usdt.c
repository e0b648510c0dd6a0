#include "probe/usdt.h"

#include <dwarf.h>
#include <errno.h>
#include <string.h>

#include "arch/registers.h"
#include "elf/binary.h"
#include "elf/usdt.h"
#include "probe/code/entry.h"

/* Each follows a value's name in a message. */
#define UNREADABLE "is kept in a form that perfgate cannot read, such as a floating-point register"
#define UNNAMED "is in a variable that the file's symbols do not name; install its debug file"
#define AMBIGUOUS                                                                                  \
	"is in a static variable whose name several source files use, and the file does not say "  \
	"which is meant; build with -g and without -gsplit-dwarf, or rename it"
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

/*
 * Sets *ADDRESS for NAME as the code at the site uses it. Returns 0, -ENOENT if no symbol has the
 * name, or -ENOTUNIQ if several do and nothing tells which.
 */
static int find_variable(const struct operand_scope *scope, const char *name, uint64_t *address)
{
	struct binary *binary = scope->context;
	auto_with(candidates_free) struct candidates candidates = {0};

	list_candidates(binary, name, &candidates);
	if (!candidates.all.count)
		return -ENOENT;

	const struct symbol *chosen = candidates.all.items;

	if (candidates.all.count > 1)
		chosen = choose_by_dwarf(binary, scope->address, &candidates);
	if (!chosen)
		chosen = choose_by_symbols(binary, scope->address, &candidates);
	if (!chosen)
		return -ENOTUNIQ;
	*address = chosen->address;
	return 0;
}

const char *usdt_parse_operand(struct binary *binary, uint64_t address, const char *text,
			       struct pg_operand *operand)
{
	const struct operand_scope scope = {address, find_variable, binary};
	const char *at = text;

	*operand = (struct pg_operand){.size = 8};
	if (strchr(text, '@')) {
		operand->is_signed = *at == '-';
		at += operand->is_signed;
		if (!*at || !strchr("1248", *at) || at[1] != '@')
			return UNREADABLE;
		operand->size = *at - '0';
		at += 2;
	}
	switch (arch_parse_operand(&scope, at, operand)) {
	case 0:
		return NULL;
	case -ENOENT:
		return UNNAMED;
	case -ENOTUNIQ:
		return AMBIGUOUS;
	default:
		return UNREADABLE;
	}
}

static int add_site(struct planner *planner, struct binary *binary, const struct usdt_site *site)
{
	auto_with(values_free) struct values values = {};
	unsigned int used = trigger_arguments(planner->rule, planner->trigger);
	const char *at = site->operands;
	const uint64_t address = skip_padding(binary, site->address) ?: site->address;
	struct place place = {
		.semaphore_offset =
			site->semaphore ? binary_offset(binary, site->semaphore, PF_W) : 0,
	};

	if (site->semaphore && !place.semaphore_offset)
		return error_set(planner->error, -EINVAL,
				 "its semaphore is not in the writable data of %s, "
				 "so the kernel cannot raise it",
				 binary->path);
	for (int i = 0; i < MAX_ARGUMENTS; i++) {
		auto_free char *operand = usdt_next_operand(&at);
		struct value value = {.pointer = PG_POINTER_USER_TEXT};

		if (!operand)
			break;
		if (used & 1U << i)
			value.problem =
				usdt_parse_operand(binary, address, operand, &value.operand);
		values_add_argument(&values, i, value);
	}
	return planner_add_at(planner, binary, address, place, &values);
}

int plan_usdt(struct planner *planner, struct binary *binary)
{
	const struct probe_spec *probe = planner->trigger->probe;
	auto_with(usdt_sites_free) struct usdt_sites sites = {};
	int err = 0;

	usdt_find(binary, probe->group, probe->name, &sites);
	vec_for_each(site, &sites.all)
		if (!err)
			err = add_site(planner, binary, site);
	return err;
}
