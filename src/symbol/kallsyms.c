#include "symbol/kallsyms.h"

#include <pthread.h>
#include <string.h>

#include "os/clock.h"
#include "base/map.h"
#include "base/vec.h"
#include "symbol/arch.h"
#include "symbol/prefix.h"
#include "symbol/search.h"
#include "symbol/symbolizer.h"

/* kallsyms gives no sizes. Outside the kernel's own text, these bound a function. */
#define MAX_FUNCTION_BYTES 65536
#define MAX_LAST_FUNCTION_BYTES 4096

struct entry {
	uint64_t start;
	uint32_t name;	 /* an offset in the text; 0 for what only ends the function before it */
	uint32_t module; /* likewise; 0 for the kernel itself */
};

struct kallsyms {
	unsigned int references; /* under the lock */
	uint64_t read_at;
	uint64_t modules_hash;
	uint64_t base;
	VEC(struct entry) entries;
	char *text;
	size_t text_size;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kallsyms *newest; /* holds no reference */

static uint64_t hash_modules(void)
{
	auto_fclose FILE *file = fopen("/proc/modules", "re");
	auto_free char *line = NULL;
	uint64_t hash = 0;
	size_t size = 0;

	/* The name and the address count. The use counts between them change all the time. */
	while (file && getline(&line, &size, file) > 0) {
		const char *address = strstr(line, " 0x") ?: "";

		hash = hash_bytes(hash, line, strcspn(line, " "));
		hash = hash_bytes(hash, address, strlen(address));
	}
	return hash;
}

static uint32_t add_text(struct kallsyms *table, size_t *capacity, const char *text)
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

static void drop_aliases(struct kallsyms *table)
{
	struct entry *entries = table->entries.items;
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

struct kallsyms *kallsyms_parse(FILE *file)
{
	struct kallsyms *table = xcalloc(1, sizeof(*table));
	auto_free char *line = NULL;
	size_t line_size = 0;
	size_t capacity = 0;
	uint32_t module = add_text(table, &capacity, "");

	table->references = 1;
	while (file && getline(&line, &line_size, file) > 0) {
		char *rest = strchrnul(line, ' ');

		if (strlen(rest) <= strlen(" T "))
			continue;

		const bool is_code = strchr("tTwW", rest[1]);

		rest += strlen(" T ");

		const char *name = strsep(&rest, "\t\n");
		const char *owner = strsep(&rest, "\n") ?: "";

		/* Padding before each function, and data in the kernel's own image. */
		if (starts_with(name, "__pfx_", "__cfi_") || (!is_code && !*owner))
			continue;

		struct entry entry = {.start = strtoull(line, NULL, 16)};

		if (!entry.start)
			continue;
		if (!strcmp(name, "_text") || (!table->base && !strcmp(name, "_stext")))
			table->base = entry.start;
		if (strcmp(table->text + module, owner) != 0)
			module = *owner ? add_text(table, &capacity, owner) : 0;
		if (is_code && strcmp(name, "_etext") != 0 && strcmp(name, "_einittext") != 0)
			entry.name = add_text(table, &capacity, name);
		entry.module = module;
		vec_push(&table->entries, entry);
	}
	table->text = xrealloc(table->text, table->text_size, 1);
	sort_by_start(&table->entries);
	drop_aliases(table);
	return table;
}

struct kallsyms *kallsyms_get(uint64_t read_since)
{
	pthread_mutex_lock(&lock);
	if (newest && newest->read_at >= read_since) {
		newest->references++;
	} else {
		const uint64_t now = now_ns();
		const uint64_t modules_hash = hash_modules();
		char buffer[16384]; /* by itself, stdio reads /proc a kilobyte at a time */
		auto_fclose FILE *file = fopen("/proc/kallsyms", "re");

		if (file)
			setvbuf(file, buffer, _IOFBF, sizeof(buffer));
		newest = kallsyms_parse(file);
		newest->read_at = now;
		/* A table that could not be opened counts as stale. */
		newest->modules_hash = modules_hash + !file;
	}

	struct kallsyms *table = newest;

	pthread_mutex_unlock(&lock);
	return table;
}

void kallsyms_release(struct kallsyms *table)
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

bool kallsyms_is_stale(const struct kallsyms *table)
{
	return table->modules_hash != hash_modules();
}

uint64_t kallsyms_base(const struct kallsyms *table)
{
	return table->base;
}

bool kallsyms_find(const struct kallsyms *table, uint64_t address, struct kernel_symbol *symbol)
{
	const size_t after = count_starting_by(&table->entries, address);

	if (!after)
		return false;

	const struct entry *entry = &table->entries.items[after - 1];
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
