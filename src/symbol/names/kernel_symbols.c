#include "symbol/names/kernel_symbols.h"

#include <pthread.h>
#include <string.h>

#include "os/clock.h"
#include "base/vec.h"
#include "arch/machine.h"
#include "base/text.h"
#include "symbol/names/kernel_programs.h"

/* kallsyms gives no sizes. Outside the kernel's own text, these bound a function. */
#define MAX_FUNCTION_BYTES 65536
#define MAX_LAST_FUNCTION_BYTES 4096
#define MANY_PROGRAMS 2048

struct kernel_symbol_entry {
	uint64_t start;
	uint32_t name;	 /* an offset in the text; 0 for what only ends the function before it */
	uint32_t module; /* likewise; 0 for the kernel itself */
};

struct kernel_symbols {
	unsigned int references; /* under the lock */
	uint64_t read_at;
	uint64_t modules_hash;
	uint64_t base;
	VEC(struct kernel_symbol_entry) entries;
	char *text;
	size_t text_size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kernel_symbols *newest; /* holds no reference */

static uint32_t add_text(struct kernel_symbols *table, size_t *capacity, const char *text)
{
	const size_t size = strlen(text) + 1;
	const size_t offset = table->text_size;

	if (offset + size > *capacity) {
		*capacity = 2 * (offset + size);
		table->text = xrealloc(table->text, *capacity, 1);
	}
	memcpy(table->text + offset, text, size);
	table->text_size += size;
	return offset;
}

/* Of several names for one address, the higher is the better. */
static int merit_of(const char *name)
{
	if (!*name)
		return 0;
	if (starts_with(name, KERNEL_SYSCALL_PREFIX))
		return 4;
	if (strstr(name, "text_start") || strstr(name, "text_end"))
		return 1;
	return name[0] == '_' ? 2 : 3;
}

static void drop_aliases(struct kernel_symbols *table)
{
	struct kernel_symbol_entry *entries = table->entries.items;
	size_t kept = 0;

	vec_for_each(entry, &table->entries) {
		if (!kept || entries[kept - 1].start != entry->start)
			entries[kept++] = *entry;
		else if (merit_of(table->text + entry->name) >=
			 merit_of(table->text + entries[kept - 1].name))
			entries[kept - 1] = *entry;
	}
	table->entries.items = xrealloc(entries, kept, sizeof(*entries));
	table->entries.count = table->entries.capacity = kept;
}

/*
 * The kernel lists BPF programs oldest first, and walks the list from its start for each: that
 * takes many seconds with hundreds of rules. From one that was announced, the rest are known.
 */
static bool rest_were_announced(const struct kallsyms *list, size_t *programs)
{
	struct validity validity = {0, UINT64_MAX};

	if (!kallsyms_is_at_program(list) || ++*programs < MANY_PROGRAMS)
		return false;

	auto_free char *name = kernel_programs_find(list->address, now_ns(), &validity);

	return name && !strcmp(name, list->name) &&
	       validity.from >= kernel_programs_complete_since();
}

struct kernel_symbols *kernel_symbols_parse(struct kallsyms *list)
{
	struct kernel_symbols *table = xcalloc(1, sizeof(*table));
	size_t capacity = 0;
	size_t programs = 0;
	uint32_t module = add_text(table, &capacity, "");

	table->references = 1;
	while (kallsyms_next(list) && !rest_were_announced(list, &programs)) {
		const char *name = list->name;
		struct kernel_symbol_entry entry = {.start = list->address};

		if (!entry.start)
			continue;
		if (!strcmp(name, "_text") || (!table->base && !strcmp(name, "_stext")))
			table->base = entry.start;
		if (strcmp(table->text + module, list->module) != 0)
			module = *list->module ? add_text(table, &capacity, list->module) : 0;
		if (list->is_code && strcmp(name, "_etext") != 0 && strcmp(name, "_einittext") != 0)
			entry.name = add_text(table, &capacity, name);
		entry.module = module;
		vec_push(&table->entries, entry);
	}
	table->text = xrealloc(table->text, table->text_size, 1);
	sort_by_start(&table->entries);
	drop_aliases(table);
	return table;
}

struct kernel_symbols *kernel_symbols_get(uint64_t read_since)
{
	pthread_mutex_lock(&lock);
	if (newest && newest->read_at >= read_since) {
		newest->references++;
	} else {
		const uint64_t now = now_ns();
		const uint64_t modules_hash = kernel_modules_hash();
		auto_with(kallsyms_close) struct kallsyms list;
		const bool opened = kallsyms_open(&list);

		newest = kernel_symbols_parse(&list);
		newest->read_at = now;
		/* A table that could not be opened counts as stale. */
		newest->modules_hash = modules_hash + !opened;
	}

	struct kernel_symbols *table = newest;

	pthread_mutex_unlock(&lock);
	return table;
}

void kernel_symbols_release(struct kernel_symbols *table)
{
	if (!table)
		return;
	pthread_mutex_lock(&lock);
	if (!--table->references) {
		if (newest == table)
			newest = NULL;
		vec_free(&table->entries);
		free(table->text);
		free(table);
	}
	pthread_mutex_unlock(&lock);
}

bool kernel_symbols_is_stale(const struct kernel_symbols *table)
{
	return table->modules_hash != kernel_modules_hash();
}

uint64_t kernel_symbols_base(const struct kernel_symbols *table)
{
	return table->base;
}

bool kernel_symbols_find(const struct kernel_symbols *table, uint64_t address,
			 struct kernel_symbol *symbol)
{
	const size_t after = count_starting_by(&table->entries, address);

	if (!after)
		return false;

	const struct kernel_symbol_entry *entry = &table->entries.items[after - 1];
	const char *module = table->text + entry->module;
	const bool is_last =
		after == table->entries.count || strcmp(table->text + entry[1].module, module) != 0;

	if (!entry->name ||
	    ((is_last || entry->module) &&
	     address - entry->start >= (is_last ? MAX_LAST_FUNCTION_BYTES : MAX_FUNCTION_BYTES)))
		return false;
	*symbol = (struct kernel_symbol){table->text + entry->name, entry->module ? module : NULL};
	return true;
}
