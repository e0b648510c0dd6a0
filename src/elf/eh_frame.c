#include "elf/eh_frame.h"

#include <string.h>
#include <sys/stat.h>

#include "elf/file.h"

struct eh_frame {
	Elf *elf;
	Dwarf_CFI *cfi; /* NULL for another architecture's file */
	bool is_listed;
	struct eh_functions functions;
};

/* libdw reads these sections whatever their size, and without them, the whole file. */
static bool is_within_bounds(Elf *elf, int fd)
{
	struct stat status;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_size > ELF_MAX_TABLE_BYTES &&
		    strstr(elf_file_section_name(elf, &header), ".eh_frame"))
			return false;
	return elf_file_section(elf, ".eh_frame", &header) ||
	       (!fstat(fd, &status) && status.st_size <= (off_t)ELF_MAX_TABLE_BYTES);
}

struct eh_frame *eh_frame_read(int fd)
{
	Elf *elf = elf_file_open(fd);

	if (!elf)
		return NULL;

	struct eh_frame *table = xcalloc(1, sizeof(*table));

	table->elf = elf;
	if (elf_file_is_native(elf) && is_within_bounds(elf, fd))
		table->cfi = dwarf_getcfi_elf(elf);
	/* libelf keeps what is read now, for when the functions are listed. */
	elf_file_data(elf_file_section(elf, ".eh_frame", NULL));
	elf_cntl(elf, ELF_C_FDDONE);
	return table;
}

void eh_frame_free(struct eh_frame *table)
{
	if (!table)
		return;
	dwarf_cfi_end(table->cfi);
	elf_end(table->elf);
	vec_free(&table->functions.all);
	free(table);
}

Dwarf_Frame *eh_frame_rule(const struct eh_frame *table, uint64_t address)
{
	Dwarf_Frame *rule;

	return table && !dwarf_cfi_addrframe(table->cfi, address, &rule) ? rule : NULL;
}

/*
 * libdw does not tell where an entry's function starts. Outside the large code model, an entry
 * opens with that start, relative to itself, and the size, in 32 bits each. The length of its extra
 * data follows, and all that compilers put there is the address of an exception table.
 */
static void list_functions(Elf *elf, struct eh_functions *functions)
{
	const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
	GElf_Shdr header;
	Elf_Data *data = elf_file_data(elf_file_section(elf, ".eh_frame", &header));
	Dwarf_CFI_Entry entry;
	struct {
		int32_t start;
		int32_t size;
	} head;

	for (Dwarf_Off at = 0; data && !dwarf_next_cfi(ident, data, true, at, &at, &entry);) {
		if (dwarf_cfi_cie_p(&entry) ||
		    entry.fde.end - entry.fde.start < (ptrdiff_t)sizeof(head))
			continue;
		memcpy(&head, entry.fde.start, sizeof(head));

		const uint64_t here = header.sh_addr + (entry.fde.start - (uint8_t *)data->d_buf);
		const uint8_t *extra = entry.fde.start + sizeof(head);

		if (head.size > 0)
			vec_push(&functions->all,
				 (struct eh_function){here + head.start, head.size,
						      extra < entry.fde.end && *extra});
	}
	sort_by_start(&functions->all);
}

const struct eh_functions *eh_frame_functions(struct eh_frame *table)
{
	static const struct eh_functions none;

	if (!table)
		return &none;
	if (!table->is_listed)
		list_functions(table->elf, &table->functions);
	table->is_listed = true;
	return &table->functions;
}

const struct eh_function *eh_frame_function(struct eh_frame *table, uint64_t address)
{
	const struct eh_functions *functions = eh_frame_functions(table);
	const size_t after = count_starting_by(&functions->all, address);
	const struct eh_function *last = after ? &functions->all.items[after - 1] : NULL;

	return last && address - last->start < last->size ? last : NULL;
}
