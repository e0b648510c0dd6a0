#include "elf/go_table.h"

#include <string.h>
#include <sys/param.h>

#include "arch/machine.h"
#include "base/text.h"
#include "elf/demangle.h"
#include "elf/file.h"

#define MAGIC_SINCE_1_18 0xfffffff0
#define MAGIC_SINCE_1_20 0xfffffff1
#define BUILD_INFO_HEADER_BYTES 32
#define NO_OFFSET UINT32_MAX
/* Of a function's lists of values by address, and of its other data. */
#define VALUES_OF_INLINED_CALL 2
#define DATA_OF_INLINED_CALLS 3
/* No real function changes a value more often. */
#define MAX_VALUE_CHANGES (1 << 18)

struct go_table_header {
	uint32_t magic;
	uint8_t unused[2];
	uint8_t instruction_unit;
	uint8_t pointer_size;
	uint64_t function_count;
	uint64_t file_count;
	uint64_t text; /* 0 since Go 1.26, and where it is left to a relocation */
	/* Offsets of the parts, which lie in this order. */
	uint64_t names;
	uint64_t units;
	uint64_t files;
	uint64_t values;
	uint64_t functions;
};

struct go_index_entry {
	uint32_t start; /* from the text */
	uint32_t record;
};

/* How a function's record begins. From Go 1.20 its first line follows, and then its traits. */
struct go_record {
	uint32_t start;
	uint32_t name;
	uint32_t unused[2];
	uint32_t frame_sizes; /* these three are lists of values */
	uint32_t files;
	uint32_t lines;
	uint32_t value_list_count;
	uint32_t unit;
};

/* The offsets of its other lists of values follow, and then those of its data. */
struct go_traits {
	uint8_t kind;
	uint8_t flags;
	uint8_t unused;
	uint8_t data_count;
};

enum go_function_flag {
	GO_TOP_FRAME = 1 << 0,
	GO_WRITES_SP = 1 << 1,
};

struct go_inlined_call {
	uint8_t kind;
	uint32_t name;
	uint32_t site; /* an instruction that has the call's position, from the function's start */
};

struct go_inlined_call_1_18 {
	int16_t parent;
	uint8_t kind;
	uint32_t file;
	uint32_t line;
	uint32_t name;
	uint32_t site;
};

struct go_inlined_call_1_20 {
	struct go_inlined_call call;
	uint32_t first_line;
};

/* The runtime's description of a module, its "moduledata". */
struct go_module_data {
	uint64_t header;
	struct {
		uint64_t address, length, capacity;
	} names, units, files, values, records, functions;
	uint64_t buckets;
	uint64_t lowest_pc;
	uint64_t highest_pc;
	uint64_t text;
	uint64_t later[18];
};

/* Where among its later words the address of the functions' data is. */
#define FUNCTION_DATA_WORD(version) ((version) < 20 ? 15 : 17)

/* A copy of part of a file, with a terminator after it. */
struct go_bytes {
	uint8_t *bytes;
	size_t size;
};

struct go_table {
	struct go_table_header header;
	struct go_bytes all;
	struct go_bytes function_data; /* empty in an unknown version */
	uint64_t text;
	int wrapper_kind; /* its number changes between versions; -1 if unknown */
};

static struct go_bytes copy_of(const uint8_t *bytes, size_t size)
{
	uint8_t *copy = memcpy(xmalloc(size + 1), bytes, size);

	copy[size] = '\0';
	return (struct go_bytes){copy, size};
}

static bool read_at(struct go_bytes from, uint64_t offset, void *value, size_t size)
{
	if (offset > from.size || size > from.size - offset)
		return false;
	memcpy(value, from.bytes + offset, size);
	return true;
}

#define READ_AT(from, offset, value) read_at(from, offset, value, sizeof(*(value)))

/* The string OFFSET bytes into the part from START to END, or NULL if none begins there. */
static const char *string_at(const struct go_table *table, uint64_t start, uint64_t end,
			     uint32_t offset)
{
	const char *part = (const char *)table->all.bytes + start;

	return offset < end - start && (!offset || !part[offset - 1]) ? part + offset : NULL;
}

static const char *name_at(const struct go_table *table, uint32_t offset)
{
	return string_at(table, table->header.names, table->header.units, offset);
}

static bool has_first_lines(const struct go_table *table)
{
	return table->header.magic == MAGIC_SINCE_1_20;
}

static uint64_t traits_offset(const struct go_table *table, const struct go_function *function)
{
	return function->record + sizeof(struct go_record) +
	       (has_first_lines(table) ? sizeof(uint32_t) : 0);
}

static struct go_traits traits_of(const struct go_table *table, const struct go_function *function)
{
	struct go_traits traits = {};

	READ_AT(table->all, traits_offset(table, function), &traits);
	return traits;
}

static struct go_record record_of(const struct go_table *table, const struct go_function *function)
{
	struct go_record record = {};

	READ_AT(table->all, function->record, &record);
	return record;
}

static bool index_entry(const struct go_table *table, size_t index, struct go_index_entry *entry)
{
	return READ_AT(table->all, table->header.functions + index * sizeof(*entry), entry);
}

bool go_table_function(const struct go_table *table, size_t index, struct go_function *function)
{
	struct go_index_entry entry;
	struct go_index_entry next;

	if (!table || index >= table->header.function_count || !index_entry(table, index, &entry) ||
	    !index_entry(table, index + 1, &next) || next.start < entry.start)
		return false;
	*function = (struct go_function){.start = table->text + entry.start,
					 .size = next.start - entry.start,
					 .record = table->header.functions + entry.record};

	const struct go_record record = record_of(table, function);
	const struct go_traits traits = traits_of(table, function);

	function->name = name_at(table, record.name);
	function->is_outermost = traits.flags & GO_TOP_FRAME;
	function->switches_stacks = traits.flags & GO_WRITES_SP;
	return record.start == entry.start && function->name;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function)
{
	size_t low = 0;
	size_t high = table && address >= table->text ? table->header.function_count : 0;
	struct go_index_entry entry;

	while (high - low > 1) {
		const size_t middle = low + (high - low) / 2;

		if (index_entry(table, middle, &entry) && entry.start <= address - table->text)
			low = middle;
		else
			high = middle;
	}
	return go_table_function(table, low, function) &&
	       address - function->start < function->size;
}

/* A list of values by address: pairs of a change in the value and the distance that it holds for.
 */
struct go_values {
	const struct go_table *table;
	uint64_t at;
	unsigned int changes;
	int32_t value;
	uint64_t end; /* of the code that has VALUE, from the function's start */
};

static struct go_values values_at(const struct go_table *table, uint32_t list)
{
	return (struct go_values){table, list ? table->header.values + list : table->all.size,
				  .value = -1};
}

static uint32_t read_varint(struct go_values *values)
{
	const struct go_bytes all = values->table->all;
	uint32_t number = 0;

	for (int shift = 0; shift < 32 && values->at < all.size; shift += 7) {
		const uint8_t byte = all.bytes[values->at++];

		number |= (uint32_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			break;
	}
	return number;
}

static bool values_next(struct go_values *values)
{
	if (values->at >= values->table->all.size || values->changes == MAX_VALUE_CHANGES)
		return false;

	const uint32_t change = read_varint(values);

	if (!change && values->changes)
		return false;
	values->changes++;
	values->value = (int32_t)((uint32_t)values->value + (change >> 1 ^ -(change & 1)));
	values->end += (uint64_t)read_varint(values) * values->table->header.instruction_unit;
	return true;
}

/* -1 if the list has none for the instruction OFFSET bytes into its function. */
static int32_t value_for(const struct go_table *table, uint32_t list, uint64_t offset)
{
	for (struct go_values values = values_at(table, list); values_next(&values);)
		if (offset < values.end)
			return values.value;
	return -1;
}

int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
			    uint64_t address)
{
	return value_for(table, record_of(table, function).frame_sizes, address - function->start);
}

/* A function's inlined calls: the list of which one each instruction is in, and where they are. */
struct go_inlining {
	uint32_t list;
	uint32_t calls;
};

static struct go_inlining inlining_of(const struct go_table *table,
				      const struct go_function *function)
{
	const uint64_t list_count = record_of(table, function).value_list_count;
	const uint64_t lists = traits_offset(table, function) + sizeof(struct go_traits);
	struct go_inlining inlining;

	if (list_count <= VALUES_OF_INLINED_CALL ||
	    traits_of(table, function).data_count <= DATA_OF_INLINED_CALLS ||
	    !READ_AT(table->all, lists + VALUES_OF_INLINED_CALL * sizeof(uint32_t),
		     &inlining.list) ||
	    !READ_AT(table->all, lists + (list_count + DATA_OF_INLINED_CALLS) * sizeof(uint32_t),
		     &inlining.calls) ||
	    inlining.calls == NO_OFFSET)
		return (struct go_inlining){};
	return inlining;
}

static bool read_inlined_call(const struct go_table *table, struct go_inlining inlining,
			      uint64_t index, struct go_inlined_call *call)
{
	struct go_inlined_call_1_18 old;

	if (has_first_lines(table))
		return READ_AT(table->function_data,
			       inlining.calls + index * sizeof(struct go_inlined_call_1_20), call);
	if (!READ_AT(table->function_data, inlining.calls + index * sizeof(old), &old))
		return false;
	*call = (struct go_inlined_call){old.kind, old.name, old.site};
	return true;
}

static struct go_frame position_at(const struct go_table *table, const struct go_record *record,
				   uint64_t offset)
{
	const int32_t file = value_for(table, record->files, offset);
	const int32_t line = value_for(table, record->lines, offset);
	uint32_t name;

	if (file < 0 || line < 0 ||
	    !READ_AT(table->all,
		     table->header.units + ((uint64_t)record->unit + file) * sizeof(name), &name))
		return (struct go_frame){};
	return (struct go_frame){
		.file = string_at(table, table->header.files, table->header.values, name),
		.line = line};
}

size_t go_table_frames(const struct go_table *table, const struct go_function *function,
		       uint64_t address, struct go_frame *frames, size_t limit)
{
	const struct go_record record = record_of(table, function);
	const struct go_inlining inlining = inlining_of(table, function);
	uint64_t offset = address - function->start;
	size_t count = 0;
	int32_t index;

	while ((index = value_for(table, inlining.list, offset)) >= 0) {
		struct go_inlined_call call;

		if (count + 1 == limit || !read_inlined_call(table, inlining, index, &call) ||
		    !name_at(table, call.name) || call.site >= function->size) {
			/* The line would be that of a function which cannot be named. */
			frames[0] = (struct go_frame){.function = function->name};
			return 1;
		}
		frames[count] = position_at(table, &record, offset);
		frames[count].function = name_at(table, call.name);
		frames[count++].is_wrapper = call.kind == table->wrapper_kind;
		offset = call.site;
	}
	frames[count] = position_at(table, &record, offset);
	frames[count].function = function->name;
	frames[count].is_wrapper = traits_of(table, function).kind == table->wrapper_kind;
	return count + 1;
}

bool go_table_inlines(const struct go_table *table, const char *name)
{
	struct go_function function;
	struct go_inlined_call call;

	for (size_t i = 0; go_table_function(table, i, &function); i++) {
		const struct go_inlining inlining = inlining_of(table, &function);

		for (struct go_values values = values_at(table, inlining.list);
		     values_next(&values) && values.end <= function.size;)
			if (values.value >= 0 &&
			    read_inlined_call(table, inlining, values.value, &call) &&
			    !strcmp(name_at(table, call.name) ?: "", name))
				return true;
	}
	return false;
}

char *go_shown_name(const char *name)
{
	auto_free char *whole = xstrndup(name, MAX_NAME_BYTES);
	const char *opening = strchr(whole, '[');
	const char *closing = strrchr(whole, ']');

	if (!opening || !closing || closing < opening)
		return take(whole);
	return xasprintf("%.*s[...%s", (int)(opening - whole), whole, closing);
}

unsigned int go_version_of(Elf *elf)
{
	const Elf_Data *data = elf_file_data(elf_file_section(elf, ".go.buildinfo", NULL));

	if (!data || data->d_size <= BUILD_INFO_HEADER_BYTES)
		return 0;

	/* Its length comes first. A build from source has words around the version. */
	const uint8_t *length = (const uint8_t *)data->d_buf + BUILD_INFO_HEADER_BYTES;
	const size_t room = data->d_size - BUILD_INFO_HEADER_BYTES - 1;
	auto_free char *text = xstrndup((const char *)length + 1, *length < room ? *length : room);
	const char *version = strstr(text, "go1.");

	return version ? strtoul(version + strlen("go1."), NULL, 10) : 0;
}

/* Some linkers leave a pointer's value only in its relocation. */
static void relocate(Elf *elf, const GElf_Shdr *target, struct go_bytes copy)
{
	GElf_Shdr header;
	GElf_Rela entry;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_RELA
					 ? elf_file_data(section)
					 : NULL;

		for (int i = 0; data && gelf_getrela(data, i, &entry); i++) {
			const uint64_t at = entry.r_offset - target->sh_addr;

			if (GELF_R_TYPE(entry.r_info) == ARCH_RELOCATION_RELATIVE &&
			    at < copy.size && copy.size - at >= sizeof(entry.r_addend))
				memcpy(copy.bytes + at, &entry.r_addend, sizeof(entry.r_addend));
		}
	}
}

/* Any description that points to a table of its own, or with a TABLE's address, to that one. */
static bool describes(const struct go_module_data *module, uint64_t table)
{
	return module->header && (!table || module->header == table) &&
	       module->names.address - module->header - sizeof(struct go_table_header) < 64 &&
	       module->names.address < module->units.address &&
	       module->records.address == module->functions.address &&
	       module->text <= module->lowest_pc && module->lowest_pc < module->highest_pc;
}

static bool find_module(Elf *elf, uint64_t table, struct go_module_data *module)
{
	GElf_Shdr place;
	const Elf_Data *data =
		elf_file_data(elf_file_section(elf, ".go.module", &place)
				      ?: elf_file_section(elf, ".noptrdata", &place));

	if (!data)
		return false;

	const struct go_bytes copy = copy_of(data->d_buf, data->d_size);
	bool found = false;

	relocate(elf, &place, copy);
	for (size_t at = 0; !found && READ_AT(copy, at, module); at += sizeof(uint64_t))
		found = describes(module, table);
	free(copy.bytes);
	return found;
}

/* From ADDRESS to the end of its section, or to END if that comes first. */
static struct go_bytes copy_from(Elf *elf, uint64_t address, uint64_t end)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const Elf_Data *data = gelf_getshdr(section, &header) &&
						       header.sh_type == SHT_PROGBITS &&
						       header.sh_flags & SHF_ALLOC &&
						       address - header.sh_addr < header.sh_size
					       ? elf_file_data(section)
					       : NULL;
		const uint64_t offset = address - header.sh_addr;

		if (data && offset < data->d_size)
			return copy_of((const uint8_t *)data->d_buf + offset,
				       MIN(data->d_size - offset, end - address));
	}
	return (struct go_bytes){};
}

static bool is_whole(const struct go_table *table)
{
	const struct go_table_header *header = &table->header;

	return (header->magic == MAGIC_SINCE_1_18 || header->magic == MAGIC_SINCE_1_20) &&
	       header->pointer_size == sizeof(uint64_t) && header->names <= header->units &&
	       header->units <= header->files && header->files <= header->values &&
	       header->values <= header->functions && header->functions <= table->all.size &&
	       header->function_count < table->all.size && table->text;
}

/* Every version has this function pass for a wrapper. */
static int find_wrapper_kind(const struct go_table *table)
{
	struct go_function function;

	for (size_t i = 0; go_table_function(table, i, &function); i++)
		if (!strcmp(function.name, "runtime.deferreturn"))
			return traits_of(table, &function).kind ?: -1;
	return -1;
}

struct go_table *go_table_read(Elf *elf)
{
	if (!elf_file_is_go(elf))
		return NULL;

	/* An external linker merges the table into another section. */
	GElf_Shdr place;
	const uint64_t address =
		elf_file_section(elf, ".gopclntab", &place) ||
				elf_file_section(elf, ".data.rel.ro.gopclntab", &place)
			? place.sh_addr
			: 0;
	const unsigned int version = go_version_of(elf);
	struct go_table *table = xcalloc(1, sizeof(*table));
	struct go_module_data module;

	if (!find_module(elf, address, &module))
		module = (struct go_module_data){.header = address};
	table->all =
		copy_from(elf, module.header,
			  module.records.address ? module.records.address + module.records.length
						 : UINT64_MAX);
	READ_AT(table->all, 0, &table->header);
	/* The text does not always start where .text does, since C code may come first. */
	table->text = module.text ?: table->header.text;
	if (!is_whole(table)) {
		go_table_free(table);
		return NULL;
	}
	if (module.text && version >= GO_OLDEST_VERSION && version <= GO_NEWEST_VERSION)
		table->function_data =
			copy_from(elf, module.later[FUNCTION_DATA_WORD(version)], UINT64_MAX);
	table->wrapper_kind = find_wrapper_kind(table);
	return table;
}

void go_table_free(struct go_table *table)
{
	if (!table)
		return;
	free(table->all.bytes);
	free(table->function_data.bytes);
	free(table);
}
