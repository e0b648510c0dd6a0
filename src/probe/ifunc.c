#include "probe/ifunc.h"

#include <dlfcn.h>
#include <string.h>

#include "arch/machine.h"
#include "elf/identity.h"
#include "os/files.h"
#include "probe/code/disassembly.h"
#include "os/proc_maps.h"

#define MAX_PROCESSES 8

struct ifunc_query {
	struct binary *binary;
	const struct function *resolver;
	struct functions *implementations;
};

static void add_implementation(const struct ifunc_query *query, uint64_t address)
{
	struct range code = binary_function_at(query->binary, address);

	if (!address || code.start != address || address == query->resolver->code.start ||
	    binary_is_in_plt(query->binary, address))
		return;
	vec_for_each(other, &query->implementations->all)
		if (other->code.start == address)
			return;
	vec_push(&query->implementations->all,
		 (struct function){.code = code, .symbol = query->resolver->symbol});
}

/* What is added to the file's addresses where MAPPING holds its code. */
static uint64_t load_bias(const struct binary *binary, const struct code_mapping *mapping)
{
	vec_for_each(segment, &binary->segments)
		if (segment->p_flags & PF_X &&
		    mapping->offset < segment->p_offset + segment->p_filesz)
			return mapping->start - mapping->offset -
			       (segment->p_vaddr - segment->p_offset);
	return 0;
}

static const struct code_mapping *find_mapping(const struct process_files *process,
					       const struct binary *binary)
{
	vec_for_each(mapping, &process->mappings)
		if (code_mapping_is_of(process, mapping, &binary->status))
			return mapping;
	return NULL;
}

/* Whether ld.so stores the resolver's choice where ENTRY of USER points. */
static bool receives_choice(const struct ifunc_query *query, const struct binary *user,
			    const struct relocations *entry)
{
	if (entry->type == ARCH_RELOCATION_IFUNC)
		return file_is_same(&user->status, &query->binary->status) &&
		       (uint64_t)entry->addend == query->resolver->code.start;
	return (entry->type == ARCH_RELOCATION_CALL || entry->type == ARCH_RELOCATION_ADDRESS) &&
	       !strcmp(entry->symbol, query->resolver->symbol);
}

static void read_slots(const struct ifunc_query *query, const struct process_files *process,
		       const struct code_mapping *mapping, uint64_t bias)
{
	auto_with(cleanup_binary) struct binary *user =
		binary_new(code_mapping_open(process, mapping), mapping->path, process->pid);
	auto_close int memory = proc_entry_open(process->pid, "mem");
	uint64_t chosen;

	if (!user || memory < 0)
		return;
	for (struct relocations entry = binary_relocations(user); relocations_next(&entry);)
		if (receives_choice(query, user, &entry) &&
		    pread(memory, &chosen, sizeof(chosen),
			  (off_t)(load_bias(user, mapping) + entry.slot)) == sizeof(chosen))
			add_implementation(query, chosen - bias);
}

static void ask_process(const struct ifunc_query *query, const struct process_files *process)
{
	const struct code_mapping *home = find_mapping(process, query->binary);

	if (!home)
		return;
	read_slots(query, process, home, load_bias(query->binary, home));
	if (home != process->mappings.items)
		read_slots(query, process, process->mappings.items, load_bias(query->binary, home));
}

/* A library that perfgate itself runs, on the same CPU, chooses here as it will there. */
static void ask_own_copy(const struct ifunc_query *query)
{
	auto_with(process_files_free) struct process_files self = {};
	const struct code_mapping *home =
		process_files_read(getpid(), &self) ? NULL : find_mapping(&self, query->binary);
	void *library = home ? dlopen(home->path, RTLD_LAZY | RTLD_NOLOAD) : NULL;

	if (!library)
		return;
	add_implementation(query, (uintptr_t)dlsym(library, query->resolver->symbol) -
					  load_bias(query->binary, home));
	dlclose(library);
}

bool ifunc_resolve(const struct file_search *search, struct binary *binary,
		   const struct function *resolver, struct functions *implementations)
{
	const struct ifunc_query query = {binary, resolver, implementations};
	auto_with(disassembly_free) struct disassembly code = {.binary = binary};

	for (size_t i = 0; i < search->processes.count; i++)
		if (i < MAX_PROCESSES || !implementations->all.count)
			ask_process(&query, &search->processes.items[i]);
	if (!implementations->all.count)
		ask_own_copy(&query);
	if (implementations->all.count)
		return true;
	disassembly_add(&code, resolver->code);
	vec_for_each(at, &code.instructions)
		if (at->flow == FLOW_ON && binary_offset(binary, at->target, PF_X))
			add_implementation(&query, at->target);
	return false;
}
