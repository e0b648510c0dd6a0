/* Lists the kernel's system calls, tracepoints and functions. */
#include <errno.h>
#include <string.h>

#include "cli/listing.h"
#include "probe/functions.h"
#include "os/kallsyms.h"
#include "probe/tracepoint.h"

#define SYSCALL_ENTRY "syscalls:sys_enter_"

/* The fields that a condition can use, as C would declare them. */
static char *describe_fields(const struct tracepoint *tracepoint)
{
	char *fields = xstrdup("");

	for (size_t i = 0; i < tracepoint->types.count; i++) {
		const struct value *field = &tracepoint->fields.all.items[i];
		const bool is_text = field->operand.source != PG_SOURCE_CONTEXT;
		const char *type = is_text ? "text" : tracepoint->types.items[i];

		if (field->problem)
			continue;

		auto_free char *before = fields;

		fields = xasprintf("%s%s%s%s%s", before, *before ? ", " : "", type,
				   type[strlen(type) - 1] == '*' ? "" : " ", field->name);
	}
	return fields;
}

/* EVENT is "CATEGORY:NAME", and is listed as KIND:SHOWN. */
static void add_tracepoint(struct lines *lines, int tracefs, const char *event, const char *kind,
			   const char *shown)
{
	auto_with(tracepoint_free) struct tracepoint tracepoint = {};
	const char *colon = strchrnul(event, ':');
	auto_free char *category = xstrndup(event, colon - event);
	struct error ignored;

	/* It may have gone with its module. */
	if (!*colon || tracepoint_read(tracefs, category, colon + 1, &tracepoint, &ignored))
		return;

	auto_free char *fields = describe_fields(&tracepoint);

	lines_add(lines, xasprintf("%s:%s", kind, shown), fields);
}

/* The call that EVENT enters, or NULL. One that never returns makes no span. */
static const char *syscall_of(const char *event)
{
	const size_t length = strlen(SYSCALL_ENTRY);

	if (strncmp(event, SYSCALL_ENTRY, length) != 0 || !strcmp(event + length, "rt_sigreturn"))
		return NULL;
	return event + length;
}

int list_tracepoints(struct listing *listing, struct error *error)
{
	auto_with(string_list_free) struct string_list events = {};
	auto_close int tracefs = tracefs_open_root(error);
	const int status = tracefs < 0 ? tracefs : tracefs_list(tracefs, &events, error);
	const char *kind = *listing->kind ? listing->kind : "tp";
	struct lines syscalls = {};
	struct lines tracepoints = {};

	vec_for_each(event, &events.all) {
		const char *call = syscall_of(*event);

		if (call && listing_wants(listing, "syscall") && listing_matches(listing, call))
			add_tracepoint(&syscalls, tracefs, *event, "syscall", call);
		if (!listing_kind_is(listing, "syscall") && listing_matches(listing, *event))
			add_tracepoint(&tracepoints, tracefs, *event, kind, *event);
	}
	lines_sort(&syscalls);
	listing_print(listing, "System calls, for --during, with their fields", &syscalls);
	lines_sort(&tracepoints);
	listing_print(listing, "Tracepoints, for --on and --off, with their fields", &tracepoints);
	return status;
}

int list_kernel_functions(struct listing *listing, struct error *error)
{
	if (!kernel_has_kprobes())
		return error_set(error, -EOPNOTSUPP,
				 "this kernel has no kprobes; see 'perfgate list tp:'");

	struct lines lines = {};
	auto_with(string_list_free) struct string_list names = {};

	if (!kallsyms_list_functions(&names))
		return error_errno(error, "cannot read /proc/kallsyms");
	vec_for_each(name, &names.all)
		if (listing_matches(listing, *name) && !is_cold_part(*name))
			lines_add(&lines, xasprintf("%s:%s", listing->kind, *name), "");
	lines_sort(&lines);
	listing_print(listing, "Kernel functions", &lines);
	return 0;
}
