#include "elf/function_index.h"

#include <string.h>

#include "elf/demangle.h"
#include "elf/file.h"
#include "base/map.h"
#include "arch/elf.h"

/* How far back to look for a function that has other symbols inside it. */
#define MAX_NESTED_SYMBOLS 16

static const char *keep_strings(struct function_index *index, const char *strings, size_t size)
{
	char *copy = xmalloc(size + 1);

	memcpy(copy, strings, size);
	copy[size] = '\0';
	vec_push(&index->string_tables.all, copy);
	return copy;
}

/* The names that it gives outlast ELF. */
static struct symbol_table read_table(struct function_index *index, Elf *elf, GElf_Word type)
{
	struct symbol_table table = symbol_table_open(elf, type, ELF_MAX_TABLE_BYTES);

	if (table.entries)
		table.strings = keep_strings(index, table.strings, table.strings_size);
	return table;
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

static void add_functions(struct function_index *index, Elf *elf, const struct symbol_table *table,
			  bool complete)
{
	const char *name;
	GElf_Shdr section;
	GElf_Sym symbol;

	for (size_t i = 1; (name = symbol_table_entry(table, i, &symbol)); i++) {
		const int type = GELF_ST_TYPE(symbol.st_info);

		if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !*name ||
		    !gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &section) ||
		    !(section.sh_flags & SHF_EXECINSTR) ||
		    symbol.st_value - section.sh_addr >= section.sh_size)
			continue;
		/* A mapping symbol, such as $x, only says whether code or data follows. */
		if (type == STT_NOTYPE && *name == '$')
			continue;

		/* Only a complete table shows where a symbol without a size ends: at the next. */
		const uint64_t reach =
			complete ? section.sh_addr + section.sh_size - symbol.st_value : 1;
		const uint64_t size = symbol.st_size ?: reach;

		vec_push(&index->symbols, (struct indexed_function){
						  .start = symbol.st_value,
						  .name = name,
						  .size = size < UINT32_MAX ? size : UINT32_MAX,
						  .rank = rank_of(name, &symbol),
						  .sized = symbol.st_size != 0,
					  });
	}
}

/* Adds nameless entries, and maps the GOT slot of each to its index. */
static void add_plt_entries(struct function_index *index, Elf *elf, const char *name,
			    struct map *slots)
{
	GElf_Shdr header;
	const Elf_Data *code = elf_file_data(elf_file_section(elf, name, &header));

	if (!code)
		return;

	for (size_t at = 0, step; at < code->d_size; at += step) {
		const uint8_t *entry = (const uint8_t *)code->d_buf + at;

		step = arch_plt_entry_size(entry, code->d_size - at, header.sh_entsize);
		if (at + step > code->d_size)
			break;

		const uint64_t start = header.sh_addr + at;
		const uint64_t slot = arch_plt_slot(entry, step, start);

		vec_push(&index->symbols, (struct indexed_function){
						  .start = start,
						  .size = step,
						  .sized = true,
						  .is_plt = true,
					  });
		if (slot)
			numbers_put(slots, slot, index->symbols.count - 1);
	}
}

static void name_plt_entries(struct function_index *index, Elf *elf, const char *section,
			     const struct symbol_table *dynamic, const struct map *slots)
{
	struct relocations relocation = {
		.elf = elf,
		.symbols = *dynamic,
		.sections = (const char *const[]){section, NULL},
	};
	uint64_t entry;

	while (relocations_next(&relocation))
		if (*relocation.symbol && numbers_get(slots, relocation.slot, &entry))
			index->symbols.items[entry].name = relocation.symbol;
}

static void add_plt(struct function_index *index, Elf *elf, const struct symbol_table *dynamic)
{
	struct map slots = {0};

	add_plt_entries(index, elf, ".plt", &slots);
	add_plt_entries(index, elf, ".plt.sec", &slots);
	name_plt_entries(index, elf, ".rela.plt", dynamic, &slots);
	map_free(&slots);

	add_plt_entries(index, elf, ".plt.got", &slots);
	if (slots.count)
		name_plt_entries(index, elf, ".rela.dyn", dynamic, &slots);
	map_free(&slots);
}

void function_index_add(struct function_index *index, Elf *elf)
{
	const struct symbol_table complete = read_table(index, elf, SHT_SYMTAB);
	const struct symbol_table dynamic = read_table(index, elf, SHT_DYNSYM);

	add_functions(index, elf, &complete, true);
	add_functions(index, elf, &dynamic, false);
	if (dynamic.entries && elf_file_is_native(elf))
		add_plt(index, elf, &dynamic);
}

static int compare_symbols(const void *a, const void *b)
{
	const struct indexed_function *left = a;
	const struct indexed_function *right = b;

	return order(left->start, right->start) ?: order(left->rank, right->rank) ?: order(right->size, left->size);
}

void function_index_sort(struct function_index *index)
{
	struct indexed_function *symbols = index->symbols.items;
	size_t kept = 0;

	if (!symbols)
		return;
	qsort(symbols, index->symbols.count, sizeof(*symbols), compare_symbols);
	vec_for_each(symbol, &index->symbols)
		if (!kept || symbols[kept - 1].start != symbol->start)
			symbols[kept++] = *symbol;
	index->symbols.items = xrealloc(symbols, kept, sizeof(*symbols));
	index->symbols.count = index->symbols.capacity = kept;
}

void function_index_free(struct function_index *index)
{
	string_list_free(&index->string_tables);
	vec_free(&index->symbols);
}

const struct indexed_function *function_index_find(const struct function_index *index,
						   uint64_t address)
{
	const struct indexed_function *symbols = index->symbols.items;
	const size_t after = count_starting_by(&index->symbols, address);

	for (size_t back = 1; back <= after && back <= MAX_NESTED_SYMBOLS; back++) {
		const struct indexed_function *symbol = &symbols[after - back];

		if (symbol->sized && address - symbol->start < symbol->size)
			return symbol;
	}
	if (after && address - symbols[after - 1].start < symbols[after - 1].size)
		return &symbols[after - 1];
	return NULL;
}

char *indexed_function_name(const struct indexed_function *symbol)
{
	if (!symbol->name || !*symbol->name)
		return NULL;

	auto_free char *unversioned = xstrndup(symbol->name, MAX_NAME_BYTES);

	*strchrnul(unversioned + 1, '@') = '\0';

	auto_free char *name = demangle(unversioned);

	return symbol->is_plt ? xasprintf("%s@plt", name) : take(name);
}
