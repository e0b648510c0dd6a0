#include "elf/variable.h"

#include <dwarf.h>
#include <string.h>

#include "arch/machine.h"
#include "base/text.h"
#include "elf/demangle.h"

#define MAX_NESTING 64

static const struct symbol *namesake_at(const struct namesakes *namesakes, uint64_t address)
{
	vec_for_each(namesake, &namesakes->all)
		if (namesake->address == address)
			return namesake;
	return NULL;
}

static bool is_named(const struct symbol *symbol, const char *name, const char *last_part)
{
	const size_t length = strlen(name);
	const char *rest = symbol->name + length;

	if (!strncmp(symbol->name, name, length))
		return !*rest || *rest == '@';
	if (symbol_is_function(symbol) || !starts_with(symbol->name, "_Z", "_R") ||
	    !strstr(symbol->name, last_part))
		return false;

	auto_free char *plain = demangle(symbol->name);

	return !strcmp(plain, name);
}

void namesakes_find(struct binary *binary, const char *name, struct namesakes *namesakes)
{
	const char *colon = strrchr(name, ':');

	binary_load_symbols(binary);
	vec_for_each(symbol, &binary->symbols)
		if (symbol->is_defined && is_named(symbol, name, colon ? colon + 1 : name) &&
		    !namesake_at(namesakes, symbol->address))
			vec_push(&namesakes->all, *symbol);
}

void namesakes_free(struct namesakes *namesakes)
{
	vec_free(&namesakes->all);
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

/*
 * By address and not by name, since a function's own static variable has a suffix in its symbol.
 * Such a one is found only IN_FUNCTIONS, which takes far longer. Sets *DIE to what it returns.
 */
static const struct symbol *defined_in(Dwarf_Die *unit, const struct namesakes *namesakes,
				       bool in_functions, Dwarf_Die *die)
{
	Dwarf_Die path[MAX_NESTING];
	int depth = dwarf_child(unit, &path[0]) ? -1 : 0;
	Dwarf_Off reached = 0;

	/* Sibling links could lead back over the same entries. */
	while (depth >= 0 && dwarf_dieoffset(&path[depth]) > reached) {
		*die = path[depth];

		const uint64_t address = address_of(die);

		if (address && namesake_at(namesakes, address))
			return namesake_at(namesakes, address);
		reached = dwarf_dieoffset(die);
		if (depth + 1 < MAX_NESTING &&
		    (in_functions || dwarf_tag(die) == DW_TAG_namespace) &&
		    !dwarf_child(die, &path[depth + 1])) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]))
			depth--;
	}
	return NULL;
}

static const struct symbol *choose_by_dwarf(struct binary *binary, uint64_t site,
					    const struct namesakes *namesakes)
{
	Dwarf *dwarf = binary_dwarf(binary);
	Dwarf_Die die;

	if (!dwarf)
		return NULL;
	for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL);)
		if (dwarf_haspc(&die, site) == 1)
			return defined_in(&die, namesakes, true, &(Dwarf_Die){0});
	return NULL;
}

/* A static function's symbol tells its source file, and what that does not define is global. */
static const struct symbol *choose_by_symbols(const struct binary *binary, uint64_t site,
					      const struct namesakes *namesakes)
{
	const struct symbol *global = NULL;
	uint32_t source = 0;

	vec_for_each(symbol, &binary->symbols)
		if (symbol_is_function(symbol) && site - symbol->address < symbol->size)
			source = source ?: symbol->source;
	if (!source)
		return NULL;
	vec_for_each(namesake, &namesakes->all) {
		if (namesake->source == source)
			return namesake;
		if (!namesake->source)
			global = namesake;
	}
	return global;
}

const struct symbol *namesakes_choose(const struct namesakes *namesakes, struct binary *binary,
				      uint64_t site)
{
	if (namesakes->all.count == 1)
		return namesakes->all.items;
	if (!site)
		return NULL;
	return choose_by_dwarf(binary, site, namesakes)
		       ?: choose_by_symbols(binary, site, namesakes);
}

const char *symbol_source(const struct binary *binary, const struct symbol *symbol)
{
	const struct symbol_table table =
		symbol_table_open((binary->debug_file ?: binary)->elf, SHT_SYMTAB, MAX_TABLE_BYTES);
	const char *path =
		symbol->source ? symbol_table_entry(&table, symbol->source, &(GElf_Sym){0}) : NULL;

	return path ? basename(path) : "";
}

/* Replaces DIE by its type, without names and qualifiers. */
static bool follow_type(Dwarf_Die *die)
{
	Dwarf_Attribute type;

	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &type), die) &&
	       !dwarf_peel_type(die, die);
}

static Dwarf_Word encoding_of(Dwarf_Die *type)
{
	Dwarf_Attribute attribute;
	Dwarf_Word encoding = 0;

	dwarf_formudata(dwarf_attr(type, DW_AT_encoding, &attribute), &encoding);
	return encoding;
}

static void describe_type(Dwarf_Die *die, struct variable_type *type)
{
	const int tag = dwarf_tag(die);

	if (tag == DW_TAG_pointer_type || tag == DW_TAG_array_type) {
		type->form = tag == DW_TAG_pointer_type ? VARIABLE_INTEGER : VARIABLE_AGGREGATE;
		type->is_signed = false;
		type->is_string = follow_type(die) && !strcmp(dwarf_diename(die) ?: "", "char");
	} else if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) {
		const Dwarf_Word encoding = tag == DW_TAG_base_type || follow_type(die)
						    ? encoding_of(die)
						    : DW_ATE_signed;

		type->form = encoding == DW_ATE_float ? VARIABLE_FLOAT : VARIABLE_INTEGER;
		type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
	} else {
		type->form = VARIABLE_AGGREGATE;
	}
}

struct variable_type variable_type_of(struct binary *binary, const struct symbol *symbol)
{
	auto_with(namesakes_free) struct namesakes wanted = {0};
	struct variable_type type = {.size = symbol->size, .is_signed = true};
	const bool may_be_in_function =
		strchr(symbol->name, '.') || starts_with(symbol->name, "_ZZ");
	Dwarf *dwarf = binary_dwarf(binary);
	Dwarf_Die root;
	Dwarf_Die die;

	vec_push(&wanted.all, *symbol);
	for (Dwarf_CU *unit = NULL;
	     dwarf && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL);) {
		if (!defined_in(&root, &wanted, may_be_in_function, &die))
			continue;
		if (follow_type(&die))
			describe_type(&die, &type);
		break;
	}
	return type;
}

/* By address, since the file may refer to the variable by another of its names. */
uint64_t variable_slot(const struct binary *binary, uint64_t address)
{
	struct relocations entry = binary_relocations(binary);
	uint64_t slot = 0;
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 1; !slot && (name = symbol_table_entry(&entry.symbols, i, &symbol)); i++)
		if (symbol.st_shndx != SHN_UNDEF && symbol.st_value == address)
			slot = binary_import_slot(binary, name);
	return slot;
}

bool variable_is_copied_to(const struct binary *program, uint64_t address)
{
	for (struct relocations entry = binary_relocations(program); relocations_next(&entry);)
		if (entry.type == ARCH_RELOCATION_COPY && entry.slot == address)
			return true;
	return false;
}

uint64_t program_link_slot(const struct binary *program)
{
	GElf_Shdr header;
	Elf_Data *data = elf_file_data(elf_file_section(program->elf, ".dynamic", &header));
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++)
		if (entry.d_tag == DT_DEBUG)
			return header.sh_addr + i * sizeof(entry) + offsetof(GElf_Dyn, d_un);
	return 0;
}
