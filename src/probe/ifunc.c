#include "probe/ifunc.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>

#include "probe/arch.h"
#include "os/files.h"
#include "elf/identity.h"

#define MAX_PROCESSES 8

struct inquiry {
	struct binary *binary;
	const struct function *resolver;
	struct functions *implementations;
};

static void add_implementation(const struct inquiry *inquiry, uint64_t address)
{
	struct range code = binary_function_at(inquiry->binary, address);

	if (!address || code.start != address || address == inquiry->resolver->code.start ||
	    binary_is_in_plt(inquiry->binary, address))
		return;
	vec_for_each(other, &inquiry->implementations->all)
		if (other->code.start == address)
			return;
	vec_push(&inquiry->implementations->all,
		 (struct function){.code = code, .symbol = inquiry->resolver->symbol});
}

/* What is added to the file's addresses where MAPPING holds its code. */
static uint64_t load_bias(const struct binary *binary, const struct mapping *mapping)
{
	vec_for_each(segment, &binary->segments)
		if (segment->p_flags & PF_X &&
		    mapping->offset < segment->p_offset + segment->p_filesz)
			return mapping->start - mapping->offset -
			       (segment->p_vaddr - segment->p_offset);
	return 0;
}

static const struct mapping *find_mapping(const struct process *process,
					  const struct binary *binary)
{
	vec_for_each(mapping, &process->mappings) {
		auto_close int fd = mapping->inode == binary->status.st_ino
					    ? mapping_open(process, mapping)
					    : -1;
		struct stat status;

		if (fd >= 0 && !fstat(fd, &status) && file_is_same(&status, &binary->status))
			return mapping;
	}
	return NULL;
}

/* Whether ld.so stores the resolver's choice where RELOCATION of USER points. */
static bool receives_choice(const struct inquiry *inquiry, const struct binary *user,
			    const GElf_Rela *relocation)
{
	unsigned int type = GELF_R_TYPE(relocation->r_info);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (type == ARCH_RELOCATION_IFUNC)
		return file_is_same(&user->status, &inquiry->binary->status) &&
		       (uint64_t)relocation->r_addend == inquiry->resolver->code.start;
	if (type != ARCH_RELOCATION_CALL && type != ARCH_RELOCATION_ADDRESS)
		return false;

	Elf_Data *symbols = binary_table(user, ".dynsym", &header);

	if (!symbols || !gelf_getsym(symbols, (int)GELF_R_SYM(relocation->r_info), &symbol))
		return false;
	return !strcmp(elf_strptr(user->elf, header.sh_link, symbol.st_name) ?: "",
		       inquiry->resolver->symbol);
}

static void read_slots(const struct inquiry *inquiry, const struct process *process,
		       const struct mapping *mapping, uint64_t bias)
{
	static const char *const tables[] = {".rela.plt", ".rela.dyn"};
	auto_with(cleanup_binary) struct binary *user =
		binary_new(mapping_open(process, mapping), mapping->path, process->pid);
	auto_free char *path = xasprintf("/proc/%d/mem", process->pid);
	auto_close int memory = open(path, O_RDONLY | O_CLOEXEC);

	for (size_t table = 0; user && memory >= 0 && table < ARRAY_SIZE(tables); table++) {
		Elf_Data *data = binary_data(user, tables[table]);
		GElf_Rela relocation;
		uint64_t chosen;

		for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
			if (receives_choice(inquiry, user, &relocation) &&
			    pread(memory, &chosen, sizeof(chosen),
				  (off_t)(load_bias(user, mapping) + relocation.r_offset)) ==
				    sizeof(chosen))
				add_implementation(inquiry, chosen - bias);
	}
}

static void ask_process(const struct inquiry *inquiry, const struct process *process)
{
	const struct mapping *home = find_mapping(process, inquiry->binary);

	if (!home)
		return;
	read_slots(inquiry, process, home, load_bias(inquiry->binary, home));
	if (home != process->mappings.items)
		read_slots(inquiry, process, process->mappings.items,
			   load_bias(inquiry->binary, home));
}

/* A library that perfgate itself runs, on the same CPU, chooses here as it will there. */
static void ask_own_copy(const struct inquiry *inquiry)
{
	auto_with(process_free) struct process self = {};
	const struct mapping *home =
		process_read(getpid(), &self) ? NULL : find_mapping(&self, inquiry->binary);
	void *library = home ? dlopen(home->path, RTLD_LAZY | RTLD_NOLOAD) : NULL;

	if (!library)
		return;
	add_implementation(inquiry, (uintptr_t)dlsym(library, inquiry->resolver->symbol) -
					    load_bias(inquiry->binary, home));
	dlclose(library);
}

bool ifunc_resolve(const struct search *search, struct binary *binary,
		   const struct function *resolver, struct functions *implementations)
{
	const struct inquiry inquiry = {binary, resolver, implementations};
	struct addresses mentioned = {};

	for (size_t i = 0; i < search->processes.count; i++)
		if (i < MAX_PROCESSES || !implementations->all.count)
			ask_process(&inquiry, &search->processes.items[i]);
	if (!implementations->all.count)
		ask_own_copy(&inquiry);
	if (implementations->all.count)
		return true;
	arch_find_constants(binary, resolver->code, &mentioned);
	vec_for_each(address, &mentioned.all)
		add_implementation(&inquiry, *address);
	vec_free(&mentioned.all);
	return false;
}
