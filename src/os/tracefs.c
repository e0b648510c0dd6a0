#include "os/tracefs.h"

#include <errno.h>
#include <event-parse.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "os/files.h"

#define MAX_FILE_SIZE (16 << 20)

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

void names_free(struct names *names)
{
	vec_for_each(name, &names->all)
		free(*name);
	vec_free(&names->all);
}

static int mount_detached(void)
{
	auto_close int context = fsopen("tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

int tracefs_open_root(struct error *error)
{
	auto_close int usual = open("/sys/kernel/tracing", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs status;

	if (usual >= 0 && !fstatfs(usual, &status) && status.f_type == TRACEFS_MAGIC)
		return take_fd(&usual);

	int fd = mount_detached();

	if (fd >= 0)
		return fd;
	if (errno == EPERM || errno == EACCES)
		return error_set(error, -EPERM, "no permission to read tracepoints; run with sudo");
	error_errno(error, "cannot mount tracefs, which needs CONFIG_EVENT_TRACING");
	return -ENODEV;
}

int tracefs_list(int tracefs, struct names *names, struct error *error)
{
	auto_free char *text = file_read_at(tracefs, "available_events", MAX_FILE_SIZE);
	char *rest = text;

	if (!text)
		return error_errno(error, "cannot list the tracepoints");
	for (const char *line; (line = strtok_r(rest, "\n", &rest));)
		vec_push(&names->all, xstrdup(line));
	return 0;
}

enum origin tracefs_origin(int tracefs, const char *category, const char *name)
{
	auto_free char *text = file_read_at(tracefs, "dynamic_events", MAX_FILE_SIZE);
	auto_free char *wanted = xasprintf(":%s/%s", category, name);
	char *rest = text;

	/* Each line starts with "KIND:CATEGORY/NAME". */
	for (char *line; (line = strsep(&rest, "\n"));) {
		line[strcspn(line, " \t")] = '\0';
		if (!strcmp(strchrnul(line, ':'), wanted))
			return *line == 's' || *line == 'u' ? ORIGIN_USER : ORIGIN_PROBE;
	}
	return strcmp(category, "user_events") != 0 ? ORIGIN_KERNEL : ORIGIN_USER;
}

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
	if (strpbrk(category, "/.") || strpbrk(name, "/."))
		return -ENOENT;

	auto_free char *path = xasprintf("events/%s/%s/format", category, name);
	auto_free char *format = file_read_at(tracefs, path, MAX_FILE_SIZE);

	if (format)
		return tracepoint_parse(category, format, tracepoint, error);
	if (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG)
		return -ENOENT;
	if (errno == EACCES)
		return error_set(error, -EPERM, "no permission to read tracepoints; run with sudo");
	return error_errno(error, "cannot read %s in tracefs", path);
}

void tracepoint_free(struct tracepoint *tracepoint)
{
	vec_for_each(type, &tracepoint->types)
		free(*type);
	vec_free(&tracepoint->types);
	values_free(&tracepoint->fields);
}
