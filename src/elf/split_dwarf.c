#include "elf/split_dwarf.h"

#include <dwarf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "elf/debug_file.h"
#include "elf/file.h"

/* A package may lack the units of a library that was linked in. */
#define MAX_PACKAGE_TRIES 4

enum split_part {
	PART_INFO,
	PART_ABBREV,
	PART_STR_OFFSETS,
	PART_RNGLISTS,
	PART_STR,
	/* These stay with the skeleton. */
	PART_ADDR,
	PART_RANGES,
	PART_COUNT
};

static const struct {
	const char *name;
	uint32_t column; /* in a package's index, or 0 */
} part_info[PART_COUNT] = {
	[PART_INFO] = {".debug_info", 1},
	[PART_ABBREV] = {".debug_abbrev", 3},
	[PART_STR_OFFSETS] = {".debug_str_offsets", 6},
	[PART_RNGLISTS] = {".debug_rnglists", 8},
	[PART_STR] = {".debug_str", 0},
	[PART_ADDR] = {".debug_addr", 0},
	[PART_RANGES] = {".debug_ranges", 0},
};

struct section_slice {
	uint8_t *bytes;
	size_t size;
};

/* One call of split_unit_read(). */
struct split_search {
	struct debug_file_filter filter;
	struct split_unit *unit;
	struct split_package *package;
	Dwarf_Die *skeleton;
	uint64_t id;
};

static struct section_slice slice_within(struct section_slice whole, uint64_t offset, uint64_t size)
{
	if (offset >= whole.size)
		return (struct section_slice){0};
	whole.size -= offset;
	return (struct section_slice){whole.bytes + offset, MIN(size, whole.size)};
}

/* The last of that name: a .dwo may have one before it for each type. */
static struct section_slice section_named(Elf *elf, const char *name, const char *suffix)
{
	auto_free char *whole_name = xasprintf("%s%s", name, suffix);
	struct section_slice found = {0};
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
		    strcmp(elf_file_section_name(elf, &header), whole_name) != 0)
			continue;

		const Elf_Data *data = elf_file_data_within(section, MAX_DEBUG_BYTES);

		if (data)
			found = (struct section_slice){data->d_buf, data->d_size};
	}
	return found;
}

/* 0 past the end. */
static uint32_t word_at(struct section_slice slice, uint64_t index)
{
	uint32_t word = 0;

	if (index < slice.size / sizeof(word))
		memcpy(&word, slice.bytes + index * sizeof(word), sizeof(word));
	return word;
}

/*
 * Narrows PARTS to the unit with ID. After its header, the index has the ids, a row number for
 * each, the section of each column, and then the rows of offsets and those of sizes.
 */
static bool select_in_package(struct section_slice index, uint64_t id,
			      struct section_slice parts[PART_COUNT])
{
	enum {
		HEADER_WORDS = 4,
		MAX_COLUMNS = 8
	};
	const uint32_t version = word_at(index, 0);
	const uint64_t columns = word_at(index, 1);
	const uint64_t rows = word_at(index, 2);
	const uint64_t slots = word_at(index, 3);
	const uint64_t table = HEADER_WORDS + 3 * slots;
	uint64_t row = 0;

	if ((version != 2 && version != 5) || columns > MAX_COLUMNS ||
	    table + (1 + 2 * rows) * columns > index.size / sizeof(uint32_t))
		return false;
	for (uint64_t slot = 0; slot < slots && !row; slot++)
		if (word_at(index, HEADER_WORDS + 2 * slot) == (uint32_t)id &&
		    word_at(index, HEADER_WORDS + 2 * slot + 1) == id >> 32)
			row = word_at(index, HEADER_WORDS + 2 * slots + slot);
	if (!row || row > rows)
		return false;
	for (size_t part = 0; part < PART_STR; part++) {
		const struct section_slice whole = parts[part];

		parts[part] = (struct section_slice){0};
		for (uint64_t at = table; at < table + columns; at++)
			if (word_at(index, at) == part_info[part].column)
				parts[part] =
					slice_within(whole, word_at(index, at + row * columns),
						     word_at(index, at + (rows + row) * columns));
	}
	return true;
}

static uint64_t offset_in(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &offset) ? 0 : offset;
}

/* The bytes of the skeleton's addresses, which start at BASE. */
static uint64_t size_of_addresses(Dwarf_Die *skeleton, struct section_slice all, uint64_t base)
{
	enum {
		LENGTH_BEFORE_BASE = 8,
		REST_OF_HEADER = 4
	};
	Dwarf_CU *next = NULL;
	Dwarf_Die die;

	if (dwarf_hasattr(skeleton, DW_AT_addr_base))
		return word_at(slice_within(all, base - LENGTH_BEFORE_BASE, sizeof(uint32_t)), 0) -
		       REST_OF_HEADER;
	if (!dwarf_get_units(dwarf_cu_getdwarf(skeleton->cu), skeleton->cu, &next, NULL, NULL, &die,
			     NULL) &&
	    offset_in(&die, DW_AT_GNU_addr_base) > base)
		return offset_in(&die, DW_AT_GNU_addr_base) - base;
	return all.size - base;
}

static void add_skeleton_parts(const struct split_search *search,
			       struct section_slice parts[PART_COUNT])
{
	struct split_unit *unit = search->unit;
	Dwarf_Die *skeleton = search->skeleton;
	Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(skeleton->cu));
	const uint64_t base =
		offset_in(skeleton, DW_AT_addr_base) ?: offset_in(skeleton, DW_AT_GNU_addr_base);
	const struct section_slice all = section_named(elf, part_info[PART_ADDR].name, "");
	const struct section_slice own =
		slice_within(all, base, size_of_addresses(skeleton, all, base));
	const size_t count = own.size / sizeof(uint64_t);
	Dwarf_Addr origin;

	unit->origin = dwarf_lowpc(skeleton, &origin) ? 0 : origin;
	if (!dwarf_file_charge(&unit->file, own.size))
		return;
	unit->addresses = xcalloc(count + 1, sizeof(uint64_t));
	for (size_t i = 0; i < count; i++) {
		memcpy(&unit->addresses[i], own.bytes + i * sizeof(uint64_t), sizeof(uint64_t));
		unit->addresses[i] -= unit->origin;
	}
	parts[PART_ADDR] =
		(struct section_slice){(uint8_t *)unit->addresses, count * sizeof(uint64_t)};
	parts[PART_RANGES] = slice_within(section_named(elf, part_info[PART_RANGES].name, ""),
					  offset_in(skeleton, DW_AT_GNU_ranges_base), UINT64_MAX);
}

static bool add_section(Elf *elf, GElf_Word type, size_t name, struct section_slice contents)
{
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = elf_newdata(section);

	if (!data)
		return false;
	data->d_buf = contents.bytes;
	data->d_size = contents.size;
	return gelf_update_shdr(
		section, &(GElf_Shdr){.sh_name = name, .sh_type = type, .sh_size = contents.size});
}

/* A file in memory, which points to PARTS and is never written. */
static Elf *make_file(const struct section_slice parts[PART_COUNT])
{
	/* Those of part_info, in order. */
	static char names[] = "\0.debug_info\0.debug_abbrev\0.debug_str_offsets\0.debug_rnglists"
			      "\0.debug_str\0.debug_addr\0.debug_ranges";
	auto_close int fd = memfd_create("unit", MFD_CLOEXEC);
	auto_elf Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
	Elf64_Ehdr *header = elf64_newehdr(elf);

	if (!header || !add_section(elf, SHT_STRTAB, 0,
				    (struct section_slice){(uint8_t *)names, sizeof(names)}))
		return NULL;
	header->e_ident[EI_CLASS] = ELFCLASS64;
	header->e_ident[EI_DATA] = ELFDATA2LSB;
	header->e_shstrndx = 1;
	for (size_t part = 0, name = 1; part < PART_COUNT; name += strlen(names + name) + 1, part++)
		if (parts[part].size && !add_section(elf, SHT_PROGBITS, name, parts[part]))
			return NULL;
	return take(elf);
}

static bool is_unit(Dwarf_Die *die, uint8_t wanted, uint64_t *id)
{
	uint8_t address_size;
	uint8_t type;

	return !dwarf_cu_info(die->cu, NULL, &type, NULL, NULL, id, &address_size, NULL) &&
	       type == wanted && address_size == sizeof(uint64_t);
}

/* FILE is a .dwo, or with its INDEX, a package. */
static bool open_unit(const struct split_search *search, const struct dwarf_file *file,
		      const struct section_slice *index)
{
	struct split_unit *unit = search->unit;
	struct section_slice parts[PART_COUNT] = {0};
	uint64_t id;

	for (size_t part = 0; part < PART_ADDR; part++)
		parts[part] = section_named(file->elf, part_info[part].name, ".dwo");
	if (index && !select_in_package(*index, search->id, parts))
		return false;
	add_skeleton_parts(search, parts);
	unit->elf = make_file(parts);
	unit->dwarf = unit->elf ? dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL) : NULL;
	for (Dwarf_CU *next = NULL; unit->dwarf && !dwarf_get_units(unit->dwarf, next, &next, NULL,
								    NULL, &unit->die, NULL);)
		if (is_unit(&unit->die, DW_UT_split_compile, &id) && id == search->id)
			return true;
	return false;
}

static bool open_in_package(const struct split_search *search)
{
	const struct dwarf_file *file = &search->package->file;

	if (!file->elf)
		return false;

	const struct section_slice index = section_named(file->elf, ".debug_cu_index", "");

	if (open_unit(search, file, &index))
		return true;
	split_unit_free(search->unit);
	return false;
}

static bool accepts_package(const struct debug_file_filter *filter, int fd)
{
	const struct split_search *search = container_of(filter, struct split_search, filter);

	if (dwarf_file_read_sections(&search->package->file, fd) && open_in_package(search))
		return true;
	dwarf_file_free(&search->package->file);
	return false;
}

static bool accepts_dwo(const struct debug_file_filter *filter, int fd)
{
	const struct split_search *search = container_of(filter, struct split_search, filter);

	if (dwarf_file_read_sections(&search->unit->file, fd) &&
	    open_unit(search, &search->unit->file, NULL))
		return true;
	split_unit_free(search->unit);
	return false;
}

static const char *text_in(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

bool split_unit_read(struct split_unit *unit, Dwarf_Die *skeleton, struct split_package *package,
		     const char *path, int root)
{
	struct split_search search = {{accepts_package}, unit, package, skeleton, 0};

	if (!is_unit(skeleton, DW_UT_skeleton, &search.id))
		return false;

	/* A stale package is not read again for each unit. */
	const bool packaged = package->tries++ < MAX_PACKAGE_TRIES && !package->file.elf
				      ? debug_file_find_package(path, root, &search.filter)
				      : open_in_package(&search);

	if (packaged)
		return true;

	const char *name =
		text_in(skeleton, DW_AT_dwo_name) ?: text_in(skeleton, DW_AT_GNU_dwo_name);

	search.filter.accepts = accepts_dwo;
	return name && debug_file_find_split(name, text_in(skeleton, DW_AT_comp_dir), path, root,
					     &search.filter);
}

void split_unit_free(struct split_unit *unit)
{
	dwarf_end(unit->dwarf);
	elf_end(unit->elf);
	free(unit->addresses);
	dwarf_file_free(&unit->file);
	*unit = (struct split_unit){0};
}
