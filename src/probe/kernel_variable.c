#include "probe/kernel_variable.h"

#include <errno.h>
#include <string.h>

#include "arch/machine.h"
#include "os/kallsyms.h"

struct kernel_search {
	size_t count;
	bool is_code;
	uint64_t address;
	VEC(uint64_t) addresses; /* of all symbols: a module's are in no order */
	struct range per_cpu;
	bool lists_data;
};

static void kernel_search_free(struct kernel_search *search)
{
	vec_free(&search->addresses);
}

static void search_symbols(struct kallsyms *list, const char *module, const char *name,
			   struct kernel_search *search)
{
	auto_free char *tag = module ? xasprintf("[%s]", module) : NULL;

	while (kallsyms_next_of_any_kind(list)) {
		vec_push(&search->addresses, list->address);
		search->lists_data |= !strcmp(list->name, "jiffies");
		if (!strcmp(list->name, "__per_cpu_start"))
			search->per_cpu.start = list->address;
		if (!strcmp(list->name, "__per_cpu_end"))
			search->per_cpu.end = list->address;
		if (strcmp(list->name, name) != 0 || (tag && strcmp(list->module, tag) != 0))
			continue;
		search->is_code |= list->is_code;
		if (!list->is_code) {
			search->count++;
			search->address = list->address;
		}
	}
}

/* What is between it and the next symbol is its own, or padding that is 0. */
static uint64_t size_of(const struct kernel_search *search)
{
	uint64_t size = WORD_BYTES;

	vec_for_each(other, &search->addresses)
		while (*other > search->address && *other - search->address < size)
			size /= 2;
	while (search->address % size)
		size /= 2;
	return size;
}

int kernel_variable_find(const char *module, const char *name, uint64_t *address,
			 struct variable_type *type, struct error *error)
{
	auto_with(kernel_search_free) struct kernel_search search = {0};
	auto_with(kallsyms_close) struct kallsyms list;

	if (!kallsyms_open(&list))
		return error_set(error, -ESRCH, "the kernel, whose /proc/kallsyms cannot be read");
	search_symbols(&list, module, name, &search);
	if (!search.count)
		return error_set(error, -ESRCH, "the kernel%s",
				 search.is_code ? " (it is a function there)"
				 : search.lists_data
					 ? ""
					 : " (which lists none without CONFIG_KALLSYMS_ALL)");
	if (search.count > 1)
		return error_set(error, -EINVAL,
				 "the kernel has %zu variables named '%s'; choose another, or a "
				 "module's with @\"kernel:MODULE:%s\"",
				 search.count, name, name);
	if (range_holds(search.per_cpu, search.address))
		return error_set(error, -EINVAL,
				 "each CPU has its own '%s', and only a variable with one address "
				 "can be read; choose another",
				 name);
	if (!search.address)
		return error_set(error, -EPERM,
				 "the kernel hides the address of '%s'; run with sudo, and with "
				 "kernel.kptr_restrict below 2",
				 name);
	*address = search.address;
	*type = (struct variable_type){.size = size_of(&search), .is_signed = true};
	return 0;
}
