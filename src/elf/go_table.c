#include "elf/go_table.h"

#include <string.h>

#include "elf/file.h"
#include "arch/machine.h"

#define MAGIC_SINCE_1_18 0xfffffff0
#define MAGIC_SINCE_1_20 0xfffffff1

struct go_table_header {
	uint32_t magic;
	uint8_t unused[3];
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

/* Both an entry of the index and the record that it points to begin like this. */
struct go_table_pair {
	uint32_t start;	 /* from the text */
	uint32_t offset; /* in the index, of the record; in the record, of the name */
};

/* How the runtime's description of a module, its "moduledata", begins. */
struct go_module_data {
	uint64_t header;
	struct {
		uint64_t address, length, capacity;
	} names, units, files, values, records, functions;
	uint64_t buckets;
	uint64_t lowest_pc;
	uint64_t highest_pc;
	uint64_t text;
};

static bool read_pair(const struct go_table *table, size_t offset, struct go_table_pair *pair)
{
	if (offset + sizeof(*pair) > table->functions_size)
		return false;
	memcpy(pair, table->functions + offset, sizeof(*pair));
	return true;
}

/* Some linkers leave a pointer's value only in its relocation. */
static void relocate(Elf *elf, const GElf_Shdr *target, uint8_t *bytes, size_t size)
{
	GElf_Shdr header;
	GElf_Rela entry;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_RELA
					 ? elf_file_data(section)
					 : NULL;

		for (int i = 0; data && gelf_getrela(data, i, &entry); i++) {
			const uint64_t at = entry.r_offset - target->sh_addr;

			if (GELF_R_TYPE(entry.r_info) == ARCH_RELOCATION_RELATIVE && at < size &&
			    size - at >= sizeof(entry.r_addend))
				memcpy(bytes + at, &entry.r_addend, sizeof(entry.r_addend));
		}
	}
}

/*
 * Where the text starts, or 0. It is not always where .text does, since C code may come first.
 * ADDRESS is that of the table.
 */
static uint64_t find_text(Elf *elf, const struct go_table_header *header, uint64_t address)
{
	GElf_Shdr place;
	const Elf_Data *data =
		elf_file_data(elf_file_section(elf, ".go.module", &place)
				      ?: elf_file_section(elf, ".noptrdata", &place));
	struct go_module_data module;

	if (!data)
		return 0;

	auto_free uint8_t *bytes = memcpy(xmalloc(data->d_size), data->d_buf, data->d_size);

	relocate(elf, &place, bytes, data->d_size);
	for (size_t at = 0; at + sizeof(module) <= data->d_size; at += sizeof(uint64_t)) {
		memcpy(&module, bytes + at, sizeof(module));
		if (module.header == address && module.names.address == address + header->names &&
		    module.functions.address == address + header->functions &&
		    module.text <= module.lowest_pc && module.lowest_pc < module.highest_pc)
			return module.text;
	}
	return 0;
}

bool go_table_open(struct go_table *table, Elf *elf)
{
	GElf_Shdr place;
	const Elf_Data *data =
		elf_file_data(elf_file_section(elf, ".gopclntab", &place)
				      ?: elf_file_section(elf, ".data.rel.ro.gopclntab", &place));
	struct go_table_header header;

	if (!data || data->d_size < sizeof(header))
		return false;
	memcpy(&header, data->d_buf, sizeof(header));
	if ((header.magic != MAGIC_SINCE_1_18 && header.magic != MAGIC_SINCE_1_20) ||
	    header.pointer_size != sizeof(uint64_t) || header.names > header.units ||
	    header.units > data->d_size || header.functions > data->d_size)
		return false;
	*table = (struct go_table){
		.names = (const char *)data->d_buf + header.names,
		.names_size = header.units - header.names,
		.functions = (const uint8_t *)data->d_buf + header.functions,
		.functions_size = data->d_size - header.functions,
		.count = header.function_count,
		.text = header.text ?: find_text(elf, &header, place.sh_addr),
	};
	return table->text;
}

bool go_table_function(const struct go_table *table, size_t index, struct go_function *function)
{
	struct go_table_pair entry;
	struct go_table_pair next;
	struct go_table_pair record;

	if (index >= table->count || !read_pair(table, index * sizeof(entry), &entry) ||
	    !read_pair(table, (index + 1) * sizeof(next), &next) ||
	    !read_pair(table, entry.offset, &record) || record.start != entry.start ||
	    record.offset >= table->names_size || next.start < entry.start)
		return false;
	*function = (struct go_function){table->text + entry.start, next.start - entry.start,
					 record.offset};
	return true;
}
