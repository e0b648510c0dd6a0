#include "probe/tracepoint.h"

#include <errno.h>
#include <event-parse.h>
#include <pthread.h>
#include <string.h>

#include "arch/registers.h"
#include "base/nearest.h"
#include "probe/pacer_path.h"

#define ENTER "sys_enter_"

/* A system call's record widens each argument to 8 bytes; only its type tells what it is. */
static const struct integer_type {
	const char *names;
	uint8_t size;
	bool is_signed;
} integer_types[] = {
	{",int,pid_t,clockid_t,timer_t,mqd_t,key_t,key_serial_t,rwf_t,__s32,s32,", 4, true},
	{",unsigned int,unsigned,u32,__u32,uint32_t,uid_t,gid_t,qid_t,", 4, false},
	{",umode_t,", 2, false},
	{",long,off_t,loff_t,ssize_t,", 8, true},
};

static const char *without_const(const char *type)
{
	return strncmp(type, "const ", 6) != 0 ? type : type + 6;
}

static void narrow_to_declared_type(const char *type, struct pg_operand *operand)
{
	auto_free char *key = xasprintf(",%s,", strncmp(type, "enum ", 5) != 0 ? type : "int");

	for (size_t i = 0; i < ARRAY_SIZE(integer_types); i++) {
		if (strstr(integer_types[i].names, key)) {
			operand->size = integer_types[i].size;
			operand->is_signed = integer_types[i].is_signed;
		}
	}
}

static struct value value_of(const struct tep_format_field *field, const char *category)
{
	const char *type = without_const(field->type);
	bool is_syscall = !strcmp(category, "syscalls");
	struct value value = {
		.operand = {.source = PG_SOURCE_CONTEXT,
			    .base = field->offset,
			    .size = field->size},
		.pointer =
			is_syscall || strstr(type, "__user") ? PG_POINTER_USER : PG_POINTER_KERNEL,
	};

	snprintf(value.name, sizeof(value.name), "%s", field->name);
	if (!(field->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC))) {
		value.operand.is_signed = !!(field->flags & TEP_FIELD_IS_SIGNED);
		value.is_string = !strcmp(type, "char *") || !strcmp(type, "char __user *");
		if (field->size > 8 || __builtin_popcount(field->size) != 1)
			value.problem = "is a structure, not a number or text";
		else if (is_syscall)
			narrow_to_declared_type(type, &value.operand);
	} else if (!strstr(type, "char")) {
		value.problem = "is an array, not a number or text";
	} else if (field->flags & TEP_FIELD_IS_DYNAMIC) {
		value.operand.source = field->flags & TEP_FIELD_IS_RELATIVE ? PG_SOURCE_REL_LOC
									    : PG_SOURCE_DATA_LOC;
	} else {
		value.operand.source = PG_SOURCE_CONTEXT_TEXT;
		value.operand.size = 1;
		/* An array without a size runs to the end of the record. */
		value.operand.value = field->size ?: PG_LABEL_SIZE;
	}
	return value;
}

static struct tep_event *parse_fields(struct tep_handle *parser, const char *category,
				      const char *format)
{
	/* libtraceevent keeps its place in globals. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	/* The print format is of no use here, and often more than the library can read. */
	const char *end = strstr(format, "\nprint fmt:") ?: strchr(format, '\0');
	auto_free char *text = xasprintf("%.*s\nprint fmt: \"\"\n", (int)(end - format), format);
	struct tep_event *event = NULL;

	pthread_mutex_lock(&lock);

	enum tep_errno failure = tep_parse_format(parser, &event, text, strlen(text), category);

	pthread_mutex_unlock(&lock);
	return failure ? NULL : event;
}

int tracepoint_parse(const char *category, const char *format, struct tracepoint *tracepoint,
		     struct error *error)
{
	struct tep_handle *parser = tep_alloc();
	const struct tep_event *event = parser ? parse_fields(parser, category, format) : NULL;

	if (!event) {
		tep_free(parser);
		return error_set(error, -EINVAL, "cannot parse this tracepoint's format");
	}
	tracepoint->id = event->id;
	for (const struct tep_format_field *field = event->format.fields; field;
	     field = field->next) {
		/* The call's number, and copies of strings that BPF programs are not given. */
		if (!strcmp(category, "syscalls") && !strncmp(field->name, "__", 2))
			continue;
		vec_push(&tracepoint->fields.all, value_of(field, category));
		vec_push(&tracepoint->types, xstrdup(field->type));
	}
	tep_free(parser);
	return 0;
}

int tracepoint_read(int tracefs, const char *category, const char *name,
		    struct tracepoint *tracepoint, struct error *error)
{
	auto_free char *format = NULL;
	const int err = tracefs_format(tracefs, category, name, &format, error);

	return err ?: tracepoint_parse(category, format, tracepoint, error);
}

void tracepoint_free(struct tracepoint *tracepoint)
{
	vec_for_each(type, &tracepoint->types)
		free(*type);
	vec_free(&tracepoint->types);
	values_free(&tracepoint->fields);
}

// clang-format off
/* The manual's name for a system call, and the kernel's. */
static const char *const syscall_aliases[][2] = {
	{"stat", "newstat"}, {"lstat", "newlstat"}, {"fstat", "newfstat"}, {"fstatat", "newfstatat"},
	{"uname", "newuname"}, {"sendfile", "sendfile64"}, {"umount2", "umount"}, {"_exit", "exit"},
	{"pread", "pread64"}, {"pwrite", "pwrite64"}, {"prlimit", "prlimit64"},
	{"pselect", "pselect6"}, {"posix_fadvise", "fadvise64"},
};
// clang-format on

static void add_positional_names(struct values *values, const char *name)
{
	size_t count = values->all.count;

	for (size_t i = 0; i < count; i++) {
		struct value field = values->all.items[i];

		if (!strncmp(name, "sys_exit", 8) && !strcmp(field.name, "ret"))
			values_add_argument(values, -1, field);
		if (i < MAX_ARGUMENTS)
			values_add_argument(values, (int)i, field);
	}
}

/* Whether io_uring_enter() has waited shows only in its arguments, which its registers still hold.
 */
static void add_io_uring_arguments(struct values *values)
{
	static const char *const names[] = {"fd", "to_submit", "min_complete", "flags"};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct value value = {
			.operand = {.source = PG_SOURCE_CALL_REGISTER,
				    .base = register_offset(arch_syscall_arguments[i]),
				    .size = sizeof(uint32_t)}};

		snprintf(value.name, sizeof(value.name), "%s", names[i]);
		vec_push(&values->all, value);
	}
}

/* -ENOENT, without a message, when the kernel has no such tracepoint. */
static int add_tracepoint(struct planner *planner, const char *category, const char *name)
{
	auto_with(tracepoint_free) struct tracepoint tracepoint = {};

	if (planner->tracefs < 0)
		planner->tracefs = tracefs_open_root(planner->error);
	if (planner->tracefs < 0)
		return planner->tracefs;

	int err = tracepoint_read(planner->tracefs, category, name, &tracepoint, planner->error);

	if (err)
		return err;
	add_positional_names(&tracepoint.fields, name);
	if (!strcmp(name, "sys_exit_io_uring_enter"))
		add_io_uring_arguments(&tracepoint.fields);

	bool is_syscall = !strcmp(category, "syscalls");
	enum event_origin origin =
		is_syscall ? ORIGIN_KERNEL : tracefs_origin(planner->tracefs, category, name);

	if (origin == ORIGIN_PROBE)
		return error_set(planner->error, -EINVAL,
				 "this event is itself a probe, as 'perf probe' makes them, "
				 "and not a tracepoint; give its function to kprobe: or uprobe:");

	bool is_dynamic = origin != ORIGIN_KERNEL;
	struct place place = {
		.kind = PLACE_TRACEPOINT,
		.name = xstrdup(name),
		.tracepoint_id = tracepoint.id,
		.is_raw = !is_syscall && !is_dynamic,
		/* A user's own event could be anywhere. */
		.on_pacer_path = is_dynamic || tracepoint_is_on_pacer_path(category, name),
		.file_fd = -1,
	};

	return planner_add(planner, place, &tracepoint.fields);
}

static int refuse_tracepoint(struct planner *planner, const struct probe_spec *probe)
{
	auto_with(string_list_free) struct string_list names = {};
	struct nearest nearest = {.wanted = probe->name};

	tracefs_list(planner->tracefs, &names, planner->error);
	vec_for_each(name, &names.all) {
		auto_free char *shown = xasprintf("tp:%s", *name);

		nearest_offer_as(&nearest, strchrnul(*name, ':') + !!strchr(*name, ':'), shown);
	}
	return error_set(planner->error, -EINVAL, "this kernel has no such tracepoint%s",
			 nearest.count ? nearest_hint(&nearest) : "; see 'perfgate list tp:'");
}

int plan_tracepoint(struct planner *planner)
{
	const struct probe_spec *probe = planner->trigger->probe;

	if (!strcmp(probe->group, "ftrace"))
		return error_set(
			planner->error, -EINVAL,
			"ftrace's own events are not tracepoints; see 'perfgate list tp:'");

	int err = add_tracepoint(planner, probe->group, probe->name);

	if (err != -ENOENT)
		return err;
	return probe->is_optional ? 0 : refuse_tracepoint(planner, probe);
}

static int refuse_syscall(struct planner *planner, const char *wanted)
{
	auto_with(string_list_free) struct string_list names = {};
	struct nearest nearest = {.wanted = wanted};
	bool has_any = false;

	tracefs_list(planner->tracefs, &names, planner->error);
	vec_for_each(name, &names.all) {
		if (strncmp(*name, "syscalls:" ENTER, strlen("syscalls:" ENTER)) != 0)
			continue;
		nearest_offer(&nearest, *name + strlen("syscalls:" ENTER));
		has_any = true;
	}
	if (!has_any)
		return error_set(
			planner->error, -EINVAL,
			"this kernel lacks CONFIG_FTRACE_SYSCALLS; use --on "
			"'tp:raw_syscalls:sys_enter if id == N' --off tp:raw_syscalls:sys_exit");
	return error_set(planner->error, -EINVAL, "this kernel has no such system call%s",
			 nearest.count ? nearest_hint(&nearest) : "; see 'perfgate list syscall:'");
}

int plan_syscall(struct planner *planner)
{
	const struct probe_spec *probe = planner->trigger->probe;
	const char *call = probe->name;

	for (size_t i = 0; i < ARRAY_SIZE(syscall_aliases); i++)
		if (!strcmp(probe->name, syscall_aliases[i][0]))
			call = syscall_aliases[i][1];
	if (!strcmp(call, "rt_sigreturn"))
		return error_set(planner->error, -EINVAL,
				 "the kernel reports no end for this call; "
				 "use --on tp:syscalls:sys_enter_rt_sigreturn with --for");
	if (!strcmp(call, "exit") || !strcmp(call, "exit_group"))
		planner_notice(planner, "%s never returns, so each window ends with its thread",
			       call);

	auto_free char *name =
		xasprintf("%s%s", probe->kind == PROBE_SYSCALL_ENTRY ? ENTER : "sys_exit_", call);
	int err = add_tracepoint(planner, "syscalls", name);

	return err == -ENOENT ? refuse_syscall(planner, probe->name) : err;
}
