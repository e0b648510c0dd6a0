#include "elf/binary.h"

#include <string.h>

#include "elf/debug_file.h"
#include "base/text.h"
#include "arch/machine.h"
#include "os/files.h"
#include "os/root.h"

#define VERSION_IS_HIDDEN 0x8000
#define MAX_VERSIONS 1024

struct binary *binary_new(int fd, const char *path, pid_t pid)
{
	if (fd < 0)
		return NULL;

	auto_with(cleanup_binary) struct binary *binary = xcalloc(1, sizeof(*binary));

	binary->fd = fd;
	binary->pid = pid;
	binary->path = text_escape(path, NULL);
	binary->elf = elf_file_open(fd);
	if (fstat(fd, &binary->status) || !gelf_getehdr(binary->elf, &binary->header) ||
	    !elf_file_is_native(binary->elf) ||
	    (binary->header.e_type != ET_EXEC && binary->header.e_type != ET_DYN))
		return NULL;

	GElf_Phdr segment;

	for (int i = 0; i < binary->header.e_phnum && gelf_getphdr(binary->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD &&
		    segment.p_vaddr + segment.p_filesz >= segment.p_vaddr)
			vec_push(&binary->segments, segment);
	return take(binary);
}

// NOLINTNEXTLINE(misc-no-recursion): a debug file has none of its own
void binary_free(struct binary *binary)
{
	if (!binary)
		return;
	dwarf_file_free(&binary->dwarf);
	binary_free(binary->debug_file);
	go_table_free(binary->go_table);
	eh_frame_free(binary->eh_frame);
	elf_end(binary->elf);
	close(binary->fd);
	vec_free(&binary->segments);
	vec_free(&binary->symbols);
	free(binary->far_targets);
	free(binary->path);
	free(binary);
}

bool binary_has_section(const struct binary *binary, const char *name)
{
	return elf_file_section(binary->elf, name, NULL);
}

Elf_Data *binary_data(const struct binary *binary, const char *name)
{
	return elf_file_data(elf_file_section(binary->elf, name, NULL));
}

/* A table whose strings elf_strptr() can then give from HEADER's sh_link. */
static Elf_Data *linked_table(const struct binary *binary, const char *name, GElf_Shdr *header)
{
	Elf_Data *data =
		elf_file_data_within(elf_file_section(binary->elf, name, header), MAX_TABLE_BYTES);

	/* Left to elf_strptr(), the strings would be read and inflated whatever their size. */
	if (!data ||
	    !elf_file_data_within(elf_getscn(binary->elf, header->sh_link), MAX_TABLE_BYTES))
		return NULL;
	return data;
}

const char *binary_dynamic_string(const struct binary *binary, int64_t tag, size_t index)
{
	GElf_Shdr header;
	Elf_Data *data = linked_table(binary, ".dynamic", &header);
	GElf_Dyn entry;

	for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++)
		if (entry.d_tag == tag && !index--)
			return elf_strptr(binary->elf, header.sh_link, entry.d_un.d_val);
	return NULL;
}

/* The loaded segment whose part of the file holds ADDRESS, or NULL. */
static const GElf_Phdr *segment_at(const struct binary *binary, uint64_t address)
{
	vec_for_each(segment, &binary->segments)
		if (address >= segment->p_vaddr && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	return NULL;
}

uint64_t binary_offset(const struct binary *binary, uint64_t address, unsigned int flags)
{
	const GElf_Phdr *segment = segment_at(binary, address);

	if (!segment || (segment->p_flags & flags) != flags)
		return 0;

	uint64_t offset = address - segment->p_vaddr + segment->p_offset;

	return offset < (uint64_t)binary->status.st_size ? offset : 0;
}

bool binary_read(const struct binary *binary, uint64_t address, void *bytes, size_t size)
{
	const GElf_Phdr *segment = segment_at(binary, address);

	if (!segment || size > segment->p_filesz - (address - segment->p_vaddr))
		return false;
	return pread(binary->fd, bytes, size,
		     (off_t)(address - segment->p_vaddr + segment->p_offset)) == (ssize_t)size;
}

static void read_version_names(const struct binary *binary, const char *names[MAX_VERSIONS])
{
	GElf_Shdr header;
	Elf_Data *data = linked_table(binary, ".gnu.version_d", &header);
	GElf_Verdef version;
	GElf_Verdaux name;

	for (size_t at = 0; data && at < data->d_size && gelf_getverdef(data, (int)at, &version);
	     at += version.vd_next) {
		if (version.vd_ndx < MAX_VERSIONS && !(version.vd_flags & VER_FLG_BASE) &&
		    version.vd_aux < data->d_size &&
		    gelf_getverdaux(data, (int)(at + version.vd_aux), &name))
			names[version.vd_ndx] =
				elf_strptr(binary->elf, header.sh_link, name.vda_name);
		if (!version.vd_next)
			break;
	}
}

static struct symbol_table open_table(const struct binary *binary, GElf_Word type)
{
	return symbol_table_open(binary->elf, type, MAX_TABLE_BYTES);
}

struct range binary_export(const struct binary *binary, const char *name)
{
	const struct symbol_table table = open_table(binary, SHT_DYNSYM);
	const char *found;
	GElf_Sym entry;

	for (size_t i = 1; (found = symbol_table_entry(&table, i, &entry)); i++)
		if (entry.st_shndx != SHN_UNDEF && !strcmp(found, name))
			return (struct range){entry.st_value, entry.st_value + entry.st_size};
	return (struct range){0};
}

static bool add_symbols(struct binary *binary, const struct binary *from, GElf_Word type)
{
	const struct symbol_table table = open_table(from, type);
	Elf_Data *versions = NULL;
	const char *version_names[MAX_VERSIONS] = {};
	uint32_t source = 0;
	const char *name;
	GElf_Sym entry;

	if (table.entries && type == SHT_DYNSYM) {
		versions = binary_data(from, ".gnu.version");
		read_version_names(from, version_names);
	}
	for (int i = 1; (name = symbol_table_entry(&table, i, &entry)); i++) {
		struct symbol symbol = {
			.name = name,
			.address = entry.st_value,
			.size = entry.st_size,
			.type = GELF_ST_TYPE(entry.st_info),
			.is_defined = entry.st_shndx != SHN_UNDEF,
		};
		GElf_Versym version;

		/* Symbols that the linker made local follow a file with no name, or stay hidden. */
		if (symbol.type == STT_FILE)
			source = *name ? i : 0;
		if (!*name || symbol.type == STT_FILE)
			continue;
		if (GELF_ST_BIND(entry.st_info) == STB_LOCAL &&
		    GELF_ST_VISIBILITY(entry.st_other) == STV_DEFAULT)
			symbol.source = source;
		if (versions && gelf_getversym(versions, i, &version)) {
			symbol.is_old_version = version & VERSION_IS_HIDDEN;
			version &= ~VERSION_IS_HIDDEN;
			symbol.version = version < MAX_VERSIONS ? version_names[version] : NULL;
		} else {
			const char *at = strchr(name, '@');

			symbol.is_old_version = at && at[1] != '@';
		}
		vec_push(&binary->symbols, symbol);
	}
	return table.entries;
}

static struct binary *open_debug_file(const struct binary *binary)
{
	auto_free char *path = file_link("/proc/self/fd/%d", binary->fd);
	auto_close int root = binary->pid ? open_process_root(binary->pid) : -1;

	if (!path)
		return NULL;

	const int fd = debug_file_open(binary->elf, path, root);

	return binary_new(fd < 0 ? debug_file_open_embedded(binary->elf) : fd, path, binary->pid);
}

/* Those of assembly have other names in the symbol table, and a stripped file has only these. */
static void add_go_functions(struct binary *binary)
{
	struct go_function function;

	for (size_t i = 0; go_table_function(binary_go_table(binary), i, &function); i++)
		vec_push(&binary->symbols, (struct symbol){.name = function.name,
							   .address = function.start,
							   .size = function.size,
							   .type = STT_FUNC,
							   .is_defined = true});
}

void binary_load_symbols(struct binary *binary)
{
	if (binary->has_symbols)
		return;
	binary->has_symbols = true;
	add_symbols(binary, binary, SHT_DYNSYM);
	if (!add_symbols(binary, binary, SHT_SYMTAB))
		binary->debug_file = open_debug_file(binary);
	if (binary->debug_file)
		add_symbols(binary, binary->debug_file, SHT_SYMTAB);
	add_go_functions(binary);
}

const struct go_table *binary_go_table(struct binary *binary)
{
	if (!binary->has_go_table)
		binary->go_table = go_table_read(binary->elf);
	binary->has_go_table = true;
	return binary->go_table;
}

bool binary_is_go_code(struct binary *binary, uint64_t address)
{
	return go_table_find(binary_go_table(binary), address, &(struct go_function){});
}

bool binary_has_unread_symbols(const struct binary *binary)
{
	return binary_has_section(binary, ".symtab") && !open_table(binary, SHT_SYMTAB).entries;
}

Dwarf *binary_dwarf(struct binary *binary)
{
	if (binary->has_dwarf)
		return binary->dwarf.dwarf;
	binary->has_dwarf = true;

	auto_free char *path = file_link("/proc/self/fd/%d", binary->fd);
	auto_close int root = binary->pid ? open_process_root(binary->pid) : -1;
	const bool is_own = elf_file_has_dwarf(binary->elf);
	auto_close int separate = is_own || !path ? -1 : debug_file_open(binary->elf, path, root);

	if (path)
		dwarf_file_read(&binary->dwarf, is_own ? binary->fd : separate, path, root);
	return binary->dwarf.dwarf;
}

bool symbol_is_function(const struct symbol *symbol)
{
	return symbol->is_defined && (symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC);
}

struct eh_frame *binary_eh_frame(struct binary *binary)
{
	if (!binary->has_eh_frame && binary_has_section(binary, ".eh_frame"))
		binary->eh_frame = eh_frame_read(binary->fd);
	binary->has_eh_frame = true;
	return binary->eh_frame;
}

struct range binary_function_at(struct binary *binary, uint64_t address)
{
	const struct eh_function *function = eh_frame_function(binary_eh_frame(binary), address);

	if (function && binary_offset(binary, function->start, PF_X))
		return (struct range){function->start, function->start + function->size};
	binary_load_symbols(binary);
	vec_for_each(symbol, &binary->symbols) {
		struct range range = {symbol->address, symbol->address + symbol->size};

		if (symbol_is_function(symbol) && range_holds(range, address))
			return range;
	}
	return (struct range){};
}

bool binary_is_in_plt(const struct binary *binary, uint64_t address)
{
	static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	GElf_Shdr header;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (elf_file_section(binary->elf, names[i], &header) &&
		    address - header.sh_addr < header.sh_size)
			return true;
	return false;
}

bool binary_imports(const struct binary *binary, const char *const *names)
{
	const struct symbol_table table = open_table(binary, SHT_DYNSYM);
	const char *name;
	GElf_Sym entry;

	for (size_t i = 1; (name = symbol_table_entry(&table, i, &entry)); i++)
		for (const char *const *wanted = names; entry.st_shndx == SHN_UNDEF && *wanted;
		     wanted++)
			if (!strcmp(name, *wanted))
				return true;
	return false;
}

bool binary_is_library(const struct binary *binary)
{
	if (binary->header.e_type != ET_DYN)
		return false;
	/* Some libraries can be run too. */
	if (binary_dynamic_string(binary, DT_SONAME, 0))
		return true;
	/* A file with an entry point that needs nothing is a static program. */
	return !binary_has_section(binary, ".interp") &&
	       (!binary->header.e_entry || binary_dynamic_string(binary, DT_NEEDED, 0));
}

bool binary_may_fork(const struct binary *binary)
{
	// clang-format off
	static const char *const starters[] = {
		"fork", "vfork", "_Fork", "forkpty", "clone", "daemon", "posix_spawn", "posix_spawnp",
		"system", "popen", "execl", "execle", "execlp", "execv", "execve", "execvp", "execvpe",
		"fexecve", NULL,
	};
	// clang-format on

	return elf_file_is_go(binary->elf) || binary_imports(binary, starters);
}

struct relocations binary_relocations(const struct binary *binary)
{
	static const char *const sections[] = {".rela.plt", ".rela.dyn", NULL};

	return (struct relocations){
		.elf = binary->elf,
		.symbols = open_table(binary, SHT_DYNSYM),
		.sections = sections,
	};
}

uint64_t binary_import_slot(const struct binary *binary, const char *name)
{
	const size_t length = strcspn(name, "@");

	for (struct relocations entry = binary_relocations(binary); relocations_next(&entry);)
		if ((entry.type == ARCH_RELOCATION_CALL || entry.type == ARCH_RELOCATION_ADDRESS) &&
		    !strncmp(entry.symbol, name, length) && !entry.symbol[length])
			return entry.slot;
	return 0;
}
