#include "elf/dwarf_file.h"

#include <elfutils/libdwelf.h>
#include <stdatomic.h>
#include <string.h>
#include <zstd.h>

#include "base/text.h"
#include "elf/debug_file.h"
#include "elf/file.h"

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

static _Atomic uint64_t bytes_loaded;

static uint64_t unpacked_size(Elf *elf, Elf_Scn *section, const GElf_Shdr *header)
{
	GElf_Chdr packed;

	if (header->sh_size > MAX_DEBUG_BYTES)
		return header->sh_size;
	if (header->sh_flags & SHF_COMPRESSED)
		return gelf_getchdr(section, &packed) ? packed.ch_size : 0;
	if (strstr(elf_file_section_name(elf, header), ".zdebug"))
		return dwelf_scn_gnu_compressed_size(section);
	return header->sh_size;
}

static bool is_debug_section(Elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
	return gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
	       strstr(elf_file_section_name(elf, header), "debug");
}

static bool is_unused(const char *name)
{
	return starts_with(name, ".debug_loc", ".debug_mac", ".debug_pub", ".debug_types",
			   ".debug_aranges", ".debug_names", ".debug_gnu_pub");
}

/*
 * libdw reads and inflates every section that it knows, so those about variables, macros and types
 * are emptied, in memory only. Returns the size of the rest, or 0 if it is too large.
 */
static uint64_t select_sections(Elf *elf)
{
	uint64_t total = 0;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!is_debug_section(elf, section, &header))
			continue;
		header.sh_type = SHT_NOBITS;
		if (is_unused(elf_file_section_name(elf, &header)) &&
		    gelf_update_shdr(section, &header))
			continue;

		const uint64_t size = unpacked_size(elf, section, &header);

		if (size > MAX_DEBUG_BYTES - total)
			return 0;
		total += size;
	}
	return total;
}

/* The size that SECTION unpacks to, or 0 unless it is one of DWARF's and zstd compressed it. */
static uint64_t zstd_size(Elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
	GElf_Chdr packed;

	if (!is_debug_section(elf, section, header) || !gelf_getchdr(section, &packed) ||
	    packed.ch_type != ELFCOMPRESS_ZSTD)
		return 0;
	return packed.ch_size;
}

/* Before 0.189, libelf knows only zlib. libdw is shown these sections as if they were plain. */
static bool unpack_zstd_sections(struct dwarf_file *file)
{
	const size_t skipped = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
	uint64_t total = 0;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		total += zstd_size(file->elf, section, &header);
	if (!total)
		return true;

	uint8_t *next = file->unpacked = xmalloc(total);

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const uint64_t size = zstd_size(file->elf, section, &header);

		if (!size)
			continue;

		Elf_Data *data = elf_getdata(section, NULL);

		header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
		header.sh_size = size;
		if (ZSTD_decompress(next, size, (const uint8_t *)data->d_buf + skipped,
				    data->d_size - skipped) != size ||
		    !gelf_update_shdr(section, &header))
			return false;
		data->d_buf = next;
		data->d_size = size;
		data->d_type = ELF_T_BYTE;
		next += size;
	}
	return true;
}

/* Before 0.189, libdw reads past a table whose last string does not end. */
static void end_string_tables(Elf *elf)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *name =
			gelf_getshdr(section, &header) ? elf_file_section_name(elf, &header) : "";
		const bool strings = (strstr(name, "debug_str") && !strstr(name, "_offsets")) ||
				     strstr(name, "debug_line_str");
		const Elf_Data *data = strings ? elf_getdata(section, NULL) : NULL;

		if (data && data->d_buf && data->d_size)
			((char *)data->d_buf)[data->d_size - 1] = '\0';
	}
}

bool dwarf_file_charge(struct dwarf_file *file, uint64_t bytes)
{
	if (atomic_fetch_add(&bytes_loaded, bytes) + bytes > MAX_DEBUG_BYTES) {
		atomic_fetch_sub(&bytes_loaded, bytes);
		return false;
	}
	file->bytes += bytes;
	return true;
}

static bool open_within_budget(struct dwarf_file *file, int fd)
{
	file->elf = elf_file_open(fd);

	const uint64_t bytes = file->elf ? select_sections(file->elf) : 0;

	return bytes && dwarf_file_charge(file, bytes) && unpack_zstd_sections(file);
}

static bool begin_dwarf(struct dwarf_file *file, int fd)
{
	if (!open_within_budget(file, fd))
		return false;
	file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	end_string_tables(file->elf);
	elf_cntl(file->elf, ELF_C_FDDONE);
	return file->dwarf;
}

static bool needs_shared_file(Dwarf *dwarf)
{
	const char *name;
	const void *id;

	return dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &id) != 0;
}

/* Left to itself, libdw would open whatever path the file names, in perfgate's root. */
static bool attach_shared(struct dwarf_file *file, const char *path, int root)
{
	auto_close int fd = debug_file_open_shared(file->dwarf, path, root);

	file->shared = xcalloc(1, sizeof(*file->shared));
	if (!begin_dwarf(file->shared, fd) || needs_shared_file(file->shared->dwarf))
		return false;
	dwarf_setalt(file->dwarf, file->shared->dwarf);
	return true;
}

bool dwarf_file_read(struct dwarf_file *file, int fd, const char *path, int root)
{
	if (begin_dwarf(file, fd) &&
	    (!needs_shared_file(file->dwarf) || attach_shared(file, path, root)))
		return true;
	dwarf_file_free(file);
	return false;
}

bool dwarf_file_read_sections(struct dwarf_file *file, int fd)
{
	GElf_Shdr header;

	if (!open_within_budget(file, fd))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!is_debug_section(file->elf, section, &header))
			continue;
		if (header.sh_flags & SHF_COMPRESSED)
			elf_compress(section, 0, 0);
		elf_getdata(section, NULL);
	}
	end_string_tables(file->elf);
	elf_cntl(file->elf, ELF_C_FDDONE);
	return true;
}

// NOLINTNEXTLINE(misc-no-recursion): a shared file has none of its own
void dwarf_file_free(struct dwarf_file *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	if (file->shared)
		dwarf_file_free(file->shared);
	free(file->shared);
	free(file->unpacked);
	atomic_fetch_sub(&bytes_loaded, file->bytes);
	*file = (struct dwarf_file){0};
}
