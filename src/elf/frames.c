#include "elf/frames.h"

#include <string.h>
#include <sys/stat.h>

#include "elf/file.h"
#include "base/vec.h"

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

Dwarf_CFI *elf_frames_rules(Elf *elf, int fd)
{
	return is_within_bounds(elf, fd) ? dwarf_getcfi_elf(elf) : NULL;
}

static int compare_frames(const void *a, const void *b)
{
	const struct elf_frame *left = a;
	const struct elf_frame *right = b;

	return order(left->start, right->start);
}

/*
 * libdw does not tell where an entry's function starts. Outside the large code model, an entry
 * opens with that start, relative to itself, and the size, in 32 bits each. The length of its extra
 * data follows, and all that compilers put there is the address of an exception table.
 */
void elf_frames_list(Elf *elf, struct elf_frames *frames)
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
			vec_push(&frames->all, (struct elf_frame){here + head.start, head.size,
								  extra < entry.fde.end && *extra});
	}
	vec_sort(&frames->all, compare_frames);
}

static int compare_with_frame(const void *key, const void *element)
{
	const uint64_t *address = key;
	const struct elf_frame *frame = element;

	return *address < frame->start ? -1 : *address - frame->start >= frame->size;
}

const struct elf_frame *elf_frames_find(const struct elf_frames *frames, uint64_t address)
{
	return frames->all.count ? bsearch(&address, frames->all.items, frames->all.count,
					   sizeof(struct elf_frame), compare_with_frame)
				 : NULL;
}
