#include "symbol/symtab.h"

#include <string.h>

#include "elf/demangle.h"
#include "elf/file.h"
#include "base/map.h"
#include "symbol/arch.h"
#include "symbol/go_table.h"
#include "base/vec.h"

/* How far back to look for a function that has other symbols inside it. */
#define MAX_NESTED_SYMBOLS 16

struct table {
	Elf_Data *symbols;
	const char *strings;
	size_t strings_size;
};

static const char *keep_strings(struct symtab *symtab, const char *strings, size_t size)
{
	char *copy = xmalloc(size + 1);

	memcpy(copy, strings, size);
	copy[size] = '\0';
	vec_push(&symtab->string_tables, copy);
	return copy;
}

static bool read_table(struct symtab *symtab, Elf *elf, GElf_Word type, struct table *table)
{
	GElf_Shdr header;
	Elf_Data *symbols = elf_file_data(elf_file_section_of_type(elf, type, &header));
	const Elf_Data *strings = symbols ? elf_file_data(elf_getscn(elf, header.sh_link)) : NULL;

	if (!strings)
		return false;
	*table = (struct table){symbols, keep_strings(symtab, strings->d_buf, strings->d_size),
				strings->d_size};
	return true;
}

static const char *name_of(const struct table *table, const GElf_Sym *symbol)
{
	return symbol->st_name < table->strings_size ? table->strings + symbol->st_name : "";
}

/* Prefers the name that callers write: "write" to "__write" and "__GI___libc_write". */
static uint16_t rank_of(const char *name, const GElf_Sym *symbol)
{
	unsigned int underscores = 0;

	while (underscores < 3 && name[underscores] == '_')
		underscores++;
	return !symbol->st_size << 12 | (GELF_ST_BIND(symbol->st_info) == STB_LOCAL) << 11 |
	       underscores << 9 | strnlen(name, 255);
}

static void add_functions(struct symtab *symtab, Elf *elf, const struct table *table, bool complete)
{
	GElf_Shdr section;
	GElf_Sym symbol;

	for (int i = 1; gelf_getsym(table->symbols, i, &symbol); i++) {
		const int type = GELF_ST_TYPE(symbol.st_info);
		const char *name = name_of(table, &symbol);

		if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !*name ||
		    !gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &section) ||
		    !(section.sh_flags & SHF_EXECINSTR) ||
		    symbol.st_value - section.sh_addr >= section.sh_size)
			continue;

		/* Only a complete table shows where a symbol without a size ends: at the next. */
		const uint64_t reach =
			complete ? section.sh_addr + section.sh_size - symbol.st_value : 1;
		const uint64_t size = symbol.st_size ?: reach;

		vec_push(&symtab->symbols, (struct elf_symbol){
						   .start = symbol.st_value,
						   .name = name,
						   .size = size < UINT32_MAX ? size : UINT32_MAX,
						   .rank = rank_of(name, &symbol),
						   .sized = symbol.st_size != 0,
					   });
	}
}

/* Adds nameless entries, and maps the GOT slot of each to its index. */
static void add_plt_entries(struct symtab *symtab, Elf *elf, const char *name, struct map *slots)
{
	GElf_Shdr header;
	const Elf_Data *code = elf_file_data(elf_file_section(elf, name, &header));

	if (!code)
		return;

	const size_t step = header.sh_entsize == 8 ? 8 : 16;

	for (size_t at = 0; at + step <= code->d_size; at += step) {
		const uint64_t start = header.sh_addr + at;
		const uint64_t slot = arch_plt_slot((const uint8_t *)code->d_buf + at, step, start);

		vec_push(&symtab->symbols, (struct elf_symbol){
						   .start = start,
						   .size = step,
						   .sized = true,
						   .is_plt = true,
					   });
		if (slot)
			numbers_put(slots, slot, symtab->symbols.count - 1);
	}
}

static void name_plt_entries(struct symtab *symtab, Elf *elf, const char *relocations_name,
			     const struct table *dynamic, const struct map *slots)
{
	GElf_Rela relocation;
	GElf_Sym symbol;
	Elf_Data *relocations = elf_file_data(elf_file_section(elf, relocations_name, NULL));

	for (int i = 0; relocations && gelf_getrela(relocations, i, &relocation); i++) {
		const int target = (int)GELF_R_SYM(relocation.r_info);
		uint64_t entry;

		if (target && numbers_get(slots, relocation.r_offset, &entry) &&
		    gelf_getsym(dynamic->symbols, target, &symbol))
			symtab->symbols.items[entry].name = name_of(dynamic, &symbol);
	}
}

static void add_plt(struct symtab *symtab, Elf *elf, const struct table *dynamic)
{
	struct map slots = {0};

	add_plt_entries(symtab, elf, ".plt", &slots);
	add_plt_entries(symtab, elf, ".plt.sec", &slots);
	name_plt_entries(symtab, elf, ".rela.plt", dynamic, &slots);
	map_free(&slots);

	add_plt_entries(symtab, elf, ".plt.got", &slots);
	if (slots.count)
		name_plt_entries(symtab, elf, ".rela.dyn", dynamic, &slots);
	map_free(&slots);
}

static void add_go_functions(struct symtab *symtab, Elf *elf)
{
	struct go_function function;
	struct go_table table;

	if (!go_table_open(&table, elf))
		return;

	const char *names = keep_strings(symtab, table.names, table.names_size);

	for (size_t i = 0; go_table_function(&table, i, &function); i++)
		vec_push(&symtab->symbols, (struct elf_symbol){
						   .start = function.start,
						   .name = names + function.name_offset,
						   .size = function.size,
						   .sized = true,
					   });
}

void symtab_add(struct symtab *symtab, Elf *elf)
{
	struct table table;

	if (read_table(symtab, elf, SHT_SYMTAB, &table))
		add_functions(symtab, elf, &table, true);
	else
		add_go_functions(symtab, elf);
	if (read_table(symtab, elf, SHT_DYNSYM, &table)) {
		add_functions(symtab, elf, &table, false);
		if (arch_is_native(elf))
			add_plt(symtab, elf, &table);
	}
}

static int compare_symbols(const void *a, const void *b)
{
	const struct elf_symbol *left = a;
	const struct elf_symbol *right = b;

	return order(left->start, right->start) ?: order(left->rank, right->rank) ?: order(right->size, left->size);
}

void symtab_sort(struct symtab *symtab)
{
	struct elf_symbol *symbols = symtab->symbols.items;
	size_t kept = 0;

	if (!symbols)
		return;
	qsort(symbols, symtab->symbols.count, sizeof(*symbols), compare_symbols);
	vec_for_each(symbol, &symtab->symbols)
		if (!kept || symbols[kept - 1].start != symbol->start)
			symbols[kept++] = *symbol;
	symtab->symbols.items = xrealloc(symbols, kept, sizeof(*symbols));
	symtab->symbols.count = symtab->symbols.capacity = kept;
}

void symtab_free(struct symtab *symtab)
{
	vec_for_each(strings, &symtab->string_tables)
		free(*strings);
	vec_free(&symtab->string_tables);
	vec_free(&symtab->symbols);
}

const struct elf_symbol *symtab_find(const struct symtab *symtab, uint64_t address)
{
	const struct elf_symbol *symbols = symtab->symbols.items;
	const size_t after = count_starting_by(&symtab->symbols, address);

	for (size_t back = 1; back <= after && back <= MAX_NESTED_SYMBOLS; back++) {
		const struct elf_symbol *symbol = &symbols[after - back];

		if (symbol->sized && address - symbol->start < symbol->size)
			return symbol;
	}
	if (after && address - symbols[after - 1].start < symbols[after - 1].size)
		return &symbols[after - 1];
	return NULL;
}

char *elf_symbol_name(const struct elf_symbol *symbol)
{
	if (!symbol->name || !*symbol->name)
		return NULL;

	auto_free char *unversioned = xstrndup(symbol->name, MAX_NAME_BYTES);

	*strchrnul(unversioned + 1, '@') = '\0';

	auto_free char *name = demangle(unversioned);

	return symbol->is_plt ? xasprintf("%s@plt", name) : take(name);
}
