#include "symbol/eh_frame.h"

#include "elf/file.h"
#include "elf/frames.h"
#include "symbol/arch.h"

struct eh_frame {
	Elf *elf;
	Dwarf_CFI *cfi; /* NULL for another architecture's file */
	bool is_listed;
	struct elf_frames functions;
};

struct eh_frame *eh_frame_read(int fd)
{
	Elf *elf = elf_file_open(fd);

	if (!elf)
		return NULL;

	struct eh_frame *table = xcalloc(1, sizeof(*table));

	table->elf = elf;
	table->cfi = arch_is_native(elf) ? elf_frames_rules(elf, fd) : NULL;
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

struct unwind_rule *cfi_rule(Dwarf_CFI *cfi, uint64_t address)
{
	auto_free Dwarf_Frame *frame = NULL;

	if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame))
		return NULL;
	return unwind_rule_decode(frame);
}

struct unwind_rule *eh_frame_rule(const struct eh_frame *table, uint64_t address)
{
	return table ? cfi_rule(table->cfi, address) : NULL;
}

uint64_t eh_frame_function(struct eh_frame *table, uint64_t address)
{
	if (!table)
		return 0;
	if (!table->is_listed)
		elf_frames_list(table->elf, &table->functions);
	table->is_listed = true;

	const struct elf_frame *function = elf_frames_find(&table->functions, address);

	return function ? function->start : 0;
}
