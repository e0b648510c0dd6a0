#include "probe/usdt.h"

#include <errno.h>
#include <string.h>

#include "arch/registers.h"
#include "elf/binary.h"
#include "elf/usdt.h"
#include "elf/variable.h"
#include "probe/code/entry.h"

/* Each follows a value's name in a message. */
#define UNREADABLE "is kept in a form that perfgate cannot read, such as a floating-point register"
#define UNNAMED "is in a variable that the file's symbols do not name; install its debug file"
#define AMBIGUOUS                                                                                  \
	"is in a static variable whose name several source files use, and the file does not say "  \
	"which is meant; build with -g and without -gsplit-dwarf, or rename it"

/*
 * Sets *ADDRESS for NAME as the code at the site uses it. Returns 0, -ENOENT if no symbol has the
 * name, or -ENOTUNIQ if several do and nothing tells which.
 */
static int find_variable(const struct operand_scope *scope, const char *name, uint64_t *address)
{
	struct binary *binary = scope->context;
	auto_with(namesakes_free) struct namesakes namesakes = {0};

	namesakes_find(binary, name, &namesakes);
	if (!namesakes.all.count)
		return -ENOENT;

	const struct symbol *chosen = namesakes_choose(&namesakes, binary, scope->address);

	if (!chosen)
		return -ENOTUNIQ;
	*address = chosen->address;
	return 0;
}

const char *usdt_parse_operand(struct binary *binary, uint64_t address, const char *text,
			       struct pg_operand *operand)
{
	const struct operand_scope scope = {address, find_variable, binary};
	const char *at = text;

	*operand = (struct pg_operand){.size = 8};
	if (strchr(text, '@')) {
		operand->is_signed = *at == '-';
		at += operand->is_signed;
		if (!*at || !strchr("1248", *at) || at[1] != '@')
			return UNREADABLE;
		operand->size = *at - '0';
		at += 2;
	}
	switch (arch_parse_operand(&scope, at, operand)) {
	case 0:
		return NULL;
	case -ENOENT:
		return UNNAMED;
	case -ENOTUNIQ:
		return AMBIGUOUS;
	default:
		return UNREADABLE;
	}
}

static int add_site(struct planner *planner, struct binary *binary, const struct usdt_site *site)
{
	auto_with(values_free) struct values values = {};
	unsigned int used = trigger_arguments(planner->rule, planner->trigger);
	const char *at = site->operands;
	const uint64_t address = skip_padding(binary, site->address) ?: site->address;
	struct place place = {
		.semaphore_offset =
			site->semaphore ? binary_offset(binary, site->semaphore, PF_W) : 0,
	};

	if (site->semaphore && !place.semaphore_offset)
		return error_set(planner->error, -EINVAL,
				 "its semaphore is not in the writable data of %s, "
				 "so the kernel cannot raise it",
				 binary->path);
	for (int i = 0; i < MAX_ARGUMENTS; i++) {
		auto_free char *operand = usdt_next_operand(&at);
		struct value value = {.pointer = PG_POINTER_USER};

		if (!operand)
			break;
		if (used & 1U << i)
			value.problem =
				usdt_parse_operand(binary, address, operand, &value.operand);
		values_add_argument(&values, i, value);
	}
	return planner_add_at(planner, binary, address, place, &values);
}

int plan_usdt(struct planner *planner, struct binary *binary)
{
	const struct probe_spec *probe = planner->trigger->probe;
	auto_with(usdt_sites_free) struct usdt_sites sites = {};
	int err = 0;

	usdt_find(binary, probe->group, probe->name, &sites);
	vec_for_each(site, &sites.all)
		if (!err)
			err = add_site(planner, binary, site);
	return err;
}
