#include "elf/linkage.h"

#include <string.h>

#include "arch/machine.h"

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

	return binary_is_go(binary) || binary_imports(binary, starters);
}

uint64_t binary_import_slot(const struct binary *binary, const char *name)
{
	static const char *const tables[] = {".rela.plt", ".rela.dyn"};
	const size_t length = strcspn(name, "@");
	GElf_Shdr header;
	Elf_Data *symbols = binary_table(binary, ".dynsym", &header);

	for (size_t table = 0; symbols && table < ARRAY_SIZE(tables); table++) {
		Elf_Data *data = binary_data(binary, tables[table]);
		GElf_Rela relocation;
		GElf_Sym symbol;

		for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
			const unsigned int type = GELF_R_TYPE(relocation.r_info);

			if ((type != ARCH_RELOCATION_CALL && type != ARCH_RELOCATION_ADDRESS) ||
			    !gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
				continue;

			const char *found = elf_strptr(binary->elf, header.sh_link, symbol.st_name);

			if (found && !strncmp(found, name, length) && !found[length])
				return relocation.r_offset;
		}
	}
	return 0;
}
