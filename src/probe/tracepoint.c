#include "probe/tracepoint.h"

#include <errno.h>
#include <event-parse.h>
#include <pthread.h>
#include <string.h>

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
		.pointer = is_syscall || strstr(type, "__user") ? PG_POINTER_USER_TEXT
								: PG_POINTER_KERNEL_TEXT,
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
