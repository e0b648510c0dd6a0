#include "probe/inlining.h"

#include <dwarf.h>

/* Reading more would hold up the start. */
#define MAX_FILE_SIZE (64 << 20)

struct inlining {
	uint64_t address;
	size_t calls;
};

static int count_instance(Dwarf_Die *instance, void *context)
{
	struct inlining *inlining = context;

	inlining->calls += dwarf_tag(instance) == DW_TAG_inlined_subroutine;
	return DWARF_CB_OK;
}

/* A function that was also inlined points to what all its copies share. */
static int inspect_function(Dwarf_Die *function, void *context)
{
	struct inlining *inlining = context;
	Dwarf_Attribute attribute;
	Dwarf_Die shared;

	if (dwarf_haspc(function, inlining->address) <= 0)
		return DWARF_CB_OK;
	if (dwarf_formref_die(dwarf_attr(function, DW_AT_abstract_origin, &attribute), &shared))
		dwarf_func_inline_instances(&shared, count_instance, inlining);
	return DWARF_CB_ABORT;
}

size_t count_inlined_calls(struct binary *binary, uint64_t address)
{
	const struct binary *source = binary->debug_file ?: binary;
	Dwarf *dwarf = source->status.st_size > MAX_FILE_SIZE ? NULL : binary_dwarf(binary);
	struct inlining inlining = {.address = address};
	Dwarf_CU *unit = NULL;
	Dwarf_Die root;

	while (dwarf && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL))
		if (dwarf_haspc(&root, address) > 0)
			dwarf_getfuncs(&root, inspect_function, &inlining, 0);
	return inlining.calls;
}
