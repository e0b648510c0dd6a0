#include "elf/file.h"

#include <limits.h>
#include <string.h>

#include "arch/machine.h"

#define MAX_NOTE_BYTES 65536
#define MAX_SECTION_NAME_BYTES (4U << 20)

__attribute__((constructor)) static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

/* With extended numbering, a tiny header can make libelf allocate for billions of entries. */
static bool has_plain_header(int fd)
{
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	if (header.wide.e_ident[EI_CLASS] == ELFCLASS32)
		return (header.narrow.e_shnum || !header.narrow.e_shoff) &&
		       header.narrow.e_phnum != PN_XNUM;
	return (header.wide.e_shnum || !header.wide.e_shoff) && header.wide.e_phnum != PN_XNUM;
}

Elf *elf_file_open(int fd)
{
	GElf_Shdr names;
	size_t index;

	if (fd < 0 || !has_plain_header(fd))
		return NULL;

	auto_elf Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

	if (elf && !elf_getshdrstrndx(elf, &index) &&
	    gelf_getshdr(elf_getscn(elf, index), &names) &&
	    (names.sh_size > MAX_SECTION_NAME_BYTES || names.sh_flags & SHF_COMPRESSED))
		return NULL;
	return take(elf);
}

bool elf_file_is_native(Elf *elf)
{
	GElf_Ehdr header;

	return gelf_getehdr(elf, &header) && header.e_machine == ARCH_ELF_MACHINE &&
	       header.e_ident[EI_CLASS] == ELFCLASS64;
}

bool elf_file_is_go(Elf *elf)
{
	return elf_file_section(elf, ".go.buildinfo", NULL) ||
	       elf_file_section(elf, ".gopclntab", NULL) ||
	       elf_file_section(elf, ".note.go.buildid", NULL);
}

bool elf_file_has_dwarf(Elf *elf)
{
	return elf_file_section(elf, ".debug_info", NULL) ||
	       elf_file_section(elf, ".zdebug_info", NULL);
}

const char *elf_file_section_name(Elf *elf, const GElf_Shdr *header)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return "";
	return elf_strptr(elf, names, header->sh_name) ?: "";
}

Elf_Scn *elf_file_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	GElf_Shdr ignored;

	header = header ?: &ignored;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
		    !strcmp(elf_file_section_name(elf, header), name))
			return section;
	return NULL;
}

Elf_Scn *elf_file_section_of_type(Elf *elf, GElf_Word type, GElf_Shdr *header)
{
	GElf_Shdr ignored;

	header = header ?: &ignored;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return section;
	return NULL;
}

Elf_Data *elf_file_data_within(Elf_Scn *section, uint64_t limit)
{
	GElf_Shdr header;

	if (!section || !gelf_getshdr(section, &header) || header.sh_size > limit ||
	    header.sh_flags & SHF_COMPRESSED)
		return NULL;

	Elf_Data *data = elf_getdata(section, NULL);

	return data && data->d_buf && data->d_size ? data : NULL;
}

static size_t padded(size_t size)
{
	return (size + 3) & ~(size_t)3;
}

struct build_id build_id_in_notes(const uint8_t *notes, size_t size)
{
	struct build_id id = {0};
	GElf_Nhdr note;

	for (size_t at = 0; at + sizeof(note) <= size;) {
		memcpy(&note, notes + at, sizeof(note));

		const size_t name = at + sizeof(note);
		const size_t value = name + padded(note.n_namesz);

		if (value + note.n_descsz > size)
			break;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    !memcmp(notes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) &&
		    note.n_descsz <= sizeof(id.bytes)) {
			id.size = note.n_descsz;
			memcpy(id.bytes, notes + value, id.size);
			break;
		}
		at = value + padded(note.n_descsz);
	}
	return id;
}

static struct build_id build_id_at(Elf *elf, uint64_t offset, uint64_t size)
{
	const Elf_Data *notes = size > MAX_NOTE_BYTES ? NULL
						      : elf_getdata_rawchunk(elf, (int64_t)offset,
									     size, ELF_T_BYTE);

	return notes ? build_id_in_notes(notes->d_buf, notes->d_size) : (struct build_id){0};
}

struct build_id elf_file_build_id(Elf *elf)
{
	enum {
		MAX_SEGMENTS_SEARCHED = 64
	};
	struct build_id id = {0};
	GElf_Phdr segment;
	GElf_Shdr header;

	/* Debug files have only the section, and files without sections only the segment. */
	if (elf_file_section(elf, ".note.gnu.build-id", &header))
		id = build_id_at(elf, header.sh_offset, header.sh_size);
	for (int i = 0; !id.size && i < MAX_SEGMENTS_SEARCHED && gelf_getphdr(elf, i, &segment);
	     i++)
		if (segment.p_type == PT_NOTE)
			id = build_id_at(elf, segment.p_offset, segment.p_filesz);
	return id;
}

bool build_id_equal(const struct build_id *left, const struct build_id *right)
{
	return left->size == right->size && !memcmp(left->bytes, right->bytes, left->size);
}

char *build_id_text(const struct build_id *id)
{
	char *text = id->size ? xmalloc(2 * (size_t)id->size + 1) : NULL;

	for (size_t i = 0; i < id->size; i++)
		snprintf(text + 2 * i, 3, "%02x", id->bytes[i]);
	return text;
}

struct symbol_table symbol_table_open(Elf *elf, GElf_Word type, uint64_t limit)
{
	GElf_Shdr header;
	Elf_Data *entries =
		elf_file_data_within(elf_file_section_of_type(elf, type, &header), limit);
	const Elf_Data *strings =
		entries ? elf_file_data_within(elf_getscn(elf, header.sh_link), limit) : NULL;

	if (!strings)
		return (struct symbol_table){0};

	const char *first = strings->d_buf;
	const char *last = memrchr(first, '\0', strings->d_size);

	return (struct symbol_table){entries, first, last ? last + 1 - first : 0};
}

const char *symbol_table_entry(const struct symbol_table *table, size_t index, GElf_Sym *entry)
{
	if (index > INT_MAX || !gelf_getsym(table->entries, (int)index, entry))
		return NULL;
	return entry->st_name < table->strings_size ? table->strings + entry->st_name : "";
}

bool relocations_next(struct relocations *relocations)
{
	GElf_Rela entry;
	GElf_Sym symbol;

	while (!gelf_getrela(relocations->data, relocations->next++, &entry)) {
		if (!*relocations->sections)
			return false;
		relocations->data = elf_file_data(
			elf_file_section(relocations->elf, *relocations->sections++, NULL));
		relocations->next = 0;
	}

	const size_t index = GELF_R_SYM(entry.r_info);
	const char *name = index ? symbol_table_entry(&relocations->symbols, index, &symbol) : NULL;

	relocations->slot = entry.r_offset;
	relocations->type = GELF_R_TYPE(entry.r_info);
	relocations->addend = entry.r_addend;
	relocations->symbol = name ?: "";
	return true;
}
