#include "rule/trigger.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/nearest.h"
#include "rule/value.h"

static const struct preset presets[] = {
	{.name = "loop", .help = "a turn of an event loop: from one wait for events to the next"},
	{"reclaim",
	 "a task frees memory before it can allocate: direct and cgroup reclaim",
	 "vmscan",
	 {"mm_vmscan_direct_reclaim", "mm_vmscan_memcg_reclaim"}},
	{"compaction",
	 "a task moves pages to make a large free block",
	 "compaction",
	 {"mm_compaction"}},
	{GC_SPAN, "a pause of the garbage collector in Python, a JVM, Go or Node", NULL, {NULL}},
};

/* The calls in which an event loop waits. Not every kernel or machine has them all. */
static const struct {
	const char *name;
	const char *condition; /* under which it waits, or NULL */
} loop_calls[] = {
	{.name = "epoll_pwait"},
	{.name = "epoll_wait"},
	{.name = "epoll_pwait2"},
	{.name = "poll"},
	{.name = "ppoll"},
	{.name = "select"},
	{.name = "pselect6"},
	{"io_uring_enter", "min_complete > 0 && flags & 1"}, /* IORING_ENTER_GETEVENTS */
};

struct trigger_form {
	const char *prefix;
	const char *syntax;
	enum probe_kind kind;
	bool has_binary;
	bool has_group;
	/* Spans only. */
	enum probe_kind closing_kind;
	enum rule_shape shape;
};

#define FORM(prefix_, rest, kind_) .prefix = prefix_ ":", .syntax = prefix_ ":" rest, .kind = kind_

static const struct trigger_form probe_forms[] = {
	{FORM("tp", "CATEGORY:NAME", PROBE_TRACEPOINT), .has_group = true},
	{FORM("tracepoint", "CATEGORY:NAME", PROBE_TRACEPOINT), .has_group = true},
	{FORM("usdt", "[BINARY:]PROVIDER:NAME", PROBE_USDT), .has_binary = true, .has_group = true},
	{FORM("uprobe", "[BINARY:]SYMBOL", PROBE_UPROBE), .has_binary = true},
	{FORM("uretprobe", "[BINARY:]SYMBOL", PROBE_URETPROBE), .has_binary = true},
	{FORM("kprobe", "FUNCTION", PROBE_KPROBE)},
	{FORM("kretprobe", "FUNCTION", PROBE_KRETPROBE)},
	{},
};

static const struct trigger_form span_forms[] = {
	{FORM("func", "[BINARY:]SYMBOL", PROBE_UPROBE), .has_binary = true,
	 .closing_kind = PROBE_URETPROBE, .shape = SHAPE_FUNCTION},
	{FORM("syscall", "NAME", PROBE_SYSCALL_ENTRY), .closing_kind = PROBE_SYSCALL_EXIT,
	 .shape = SHAPE_SYSCALL},
	{FORM("kernel", "FUNCTION", PROBE_KPROBE), .closing_kind = PROBE_KRETPROBE,
	 .shape = SHAPE_KERNEL},
	{},
};

static const struct trigger_form request_form = {.syntax = REQUEST_SPAN, .kind = PROBE_REQUEST};

const struct preset *preset_at(size_t index)
{
	return index < ARRAY_SIZE(presets) ? &presets[index] : NULL;
}

static void trigger_free(struct trigger *trigger)
{
	condition_free(trigger->probe->condition);
	free(trigger->probe->binary);
	free(trigger->probe->group);
	free(trigger->probe->name);
	free(trigger->probe);
	free(trigger->text);
}

void triggers_free(struct trigger_list *triggers)
{
	vec_for_each(trigger, triggers)
		trigger_free(trigger);
	vec_free(triggers);
}

bool probe_is_kernels_own(const struct probe_spec *probe)
{
	if (probe->kind == PROBE_TRACEPOINT)
		return !strstr(probe->group, "syscalls");
	return probe->kind == PROBE_KPROBE || probe->kind == PROBE_KRETPROBE;
}

static const struct trigger_form *find_form(const struct trigger_form *form, const char *text)
{
	for (; form->prefix; form++)
		if (!strncmp(text, form->prefix, strlen(form->prefix)))
			return form;
	return NULL;
}

/* Returns what stands before the word "if", and points CONDITION after it, or at NULL. */
static char *split_condition(const char *text, const char **condition)
{
	for (const char *word = text; (word = strstr(word, "if")); word++) {
		if (word > text && isspace((unsigned char)word[-1]) && strchr(" \t(!", word[2])) {
			*condition = word + 2 + strspn(word + 2, " \t");
			return copy_trimmed(text, word - text);
		}
	}
	*condition = NULL;
	return copy_trimmed(text, strlen(text));
}

char *probe_last_separator(char *text)
{
	char *separator = NULL;

	for (char *at = text; (at = strchr(at, ':'));) {
		size_t run = strspn(at, ":");

		if (run % 2 && !(at - text >= 4 && !strncmp(at - 4, "[abi", 4)))
			separator = at;
		at += run;
	}
	return separator;
}

/* Takes the last part off *TEXT, which becomes NULL with the first part. */
static char *take_last_part(char **text)
{
	char *separator = *text ? probe_last_separator(*text) : NULL;

	if (!separator)
		return *text ? xstrdup(take(*text)) : NULL;
	*separator = '\0';
	return xstrdup(separator + 1);
}

static bool parse_parts(const struct trigger_form *form, const char *text, struct probe_spec *probe)
{
	auto_free char *copy = xstrdup(text);
	char *rest = copy;

	probe->name = take_last_part(&rest);
	if (form->has_group)
		probe->group = take_last_part(&rest);
	if (rest)
		probe->binary = xstrdup(rest);
	return *probe->name && (!form->has_group || (probe->group && *probe->group)) &&
	       (!rest || (form->has_binary && *rest));
}

static bool names_a_form(const struct trigger_form *form, const char *word)
{
	auto_free char *prefix = xasprintf("%s:", word);

	return find_form(form, prefix);
}

/* "func:a, func:b" splits as the symbol b in the file "a, func". A C++ name has commas too. */
static bool is_list(const struct probe_spec *probe)
{
	const char *comma = probe->name + strcspn(probe->name, ",(<[{");
	/* The first item of a list cannot end within its path. */
	const char *at =
		probe->binary && *probe->binary == '/' ? strchr(probe->binary, ':') : probe->binary;

	while (at && (at = strpbrk(at, ",; \t"))) {
		at += strspn(at, ",; \t");
		at += quote_size(at);
		if (names_a_form(probe_forms, at) || names_a_form(span_forms, at))
			return true;
	}
	return *comma == ',' && !strstr(probe->name, "operator,");
}

static int unquote_part(char **part, struct error *error)
{
	auto_free char *typed = *part && quote_size(*part) ? take(*part) : NULL;

	return typed ? value_read(typed, part, error) : 0;
}

static int read_parts(const struct trigger_form *form, const char *head, const char *parts,
		      struct probe_spec *probe, struct error *error)
{
	const bool fits = parse_parts(form, parts, probe);

	if (is_list(probe))
		return error_set(error, -EINVAL, "'%s' is a list; %s", head,
				 form->shape ? "a rule has one span, so write a rule for each"
					     : "repeat the option for each probe");
	if (!fits)
		return error_set(error, -EINVAL, "'%s' is not of the form %s", head, form->syntax);

	int err = unquote_part(&probe->binary, error);

	if (!err)
		err = unquote_part(&probe->group, error);
	if (!err)
		err = unquote_part(&probe->name, error);
	if (!err && probe->binary)
		err = value_check_path(probe->binary, error);
	return err;
}

/* HEAD is the whole probe without its condition, and PARTS what follows its prefix. */
static int add_trigger(struct trigger_list *triggers, enum trigger_role role,
		       const struct trigger_form *form, const char *head, const char *parts,
		       const char *condition, struct error *error)
{
	struct trigger trigger = {
		.role = role,
		.text = condition ? xasprintf("%s if %s", head, condition) : xstrdup(head),
		.probe = xcalloc(1, sizeof(struct probe_spec)),
	};
	int err = 0;

	trigger.probe->kind =
		role == TRIGGER_CLOSE && form->shape ? form->closing_kind : form->kind;
	if (triggers->count == PG_MAX_TRIGGERS)
		err = error_set(error, -EINVAL, "a rule is limited to %d probes", PG_MAX_TRIGGERS);
	else
		err = read_parts(form, head, parts, trigger.probe, error);
	if (!err && condition)
		err = condition_parse(condition, &trigger.probe->condition, error);
	if (err)
		trigger_free(&trigger);
	else
		vec_push(triggers, trigger);
	return err;
}

static void offer_prefixes(struct nearest *nearest, const struct trigger_form *form)
{
	for (; form->prefix; form++)
		nearest_offer(nearest, form->prefix);
}

/* The first part, with its colon. */
static char *copy_prefix(const char *head)
{
	return xstrndup(head, strcspn(head, ":") + 1);
}

int triggers_add_probe(struct trigger_list *triggers, enum trigger_role role, const char *text,
		       struct error *error)
{
	const char *condition;
	auto_free char *head = split_condition(text, &condition);
	const struct trigger_form *form = find_form(probe_forms, head);

	if (form)
		return add_trigger(triggers, role, form, head, head + strlen(form->prefix),
				   condition, error);
	if (find_form(span_forms, head) || !strcmp(head, REQUEST_SPAN))
		return error_set(error, -EINVAL, "'%s' is a span, not a probe; give it to --during",
				 head);

	auto_free char *prefix = copy_prefix(head);
	struct nearest nearest = {.wanted = prefix};
	const char *colon = strchr(head, ':');

	offer_prefixes(&nearest, probe_forms);
	/* No tracepoint category is spelled like one of the kinds of probe. */
	if (colon && colon == strrchr(head, ':') && !(nearest.count && strstr(prefix, "prob")))
		return add_trigger(triggers, role, probe_forms, head, head, condition, error);
	return error_set(error, -EINVAL,
			 "'%s' is not a probe, which starts with tp:, usdt:, uprobe:, uretprobe:, "
			 "kprobe: or kretprobe:%s",
			 head, nearest_hint(&nearest));
}

static int add_pause(struct trigger_list *triggers, const char *condition, struct error *error)
{
	static const struct trigger_form form = {.syntax = GC_SPAN, .kind = PROBE_PAUSE};

	return add_trigger(triggers, TRIGGER_OPEN, &form, GC_SPAN, GC_SPAN, condition, error)
		       ?: add_trigger(triggers, TRIGGER_CLOSE, &form, GC_SPAN, GC_SPAN, NULL,
				      error);
}

static int add_preset(struct trigger_list *triggers, const struct preset *preset,
		      const char *condition, struct error *error)
{
	for (size_t i = 0; i < 2 * ARRAY_SIZE(preset->stems) && preset->stems[i / 2]; i++) {
		bool closes = i % 2;
		auto_free char *head = xasprintf("tp:%s:%s_%s", preset->category,
						 preset->stems[i / 2], closes ? "end" : "begin");
		int err = add_trigger(triggers, closes ? TRIGGER_CLOSE : TRIGGER_OPEN, probe_forms,
				      head, head + strlen("tp:"), closes ? NULL : condition, error);

		if (err)
			return err;
		triggers->items[triggers->count - 1].probe->is_optional = i >= 2;
	}
	return 0;
}

static int add_loop_call(struct trigger_list *triggers, enum trigger_role role, const char *call,
			 const char *condition, struct error *error)
{
	auto_free char *head =
		xasprintf("tp:syscalls:sys_%s_%s", role == TRIGGER_OPEN ? "exit" : "enter", call);
	const int err = add_trigger(triggers, role, probe_forms, head, head + strlen("tp:"),
				    condition, error);

	if (!err)
		triggers->items[triggers->count - 1].probe->is_optional =
			call != loop_calls[0].name;
	return err;
}

static int add_loop(struct trigger_list *triggers, const char *condition, struct error *error)
{
	int err = 0;

	for (size_t i = 0; !err && i < ARRAY_SIZE(loop_calls); i++) {
		const char *name = loop_calls[i].name;
		const char *waits = loop_calls[i].condition;
		auto_free char *both =
			waits && condition ? xasprintf("%s && (%s)", waits, condition) : NULL;

		err = add_loop_call(triggers, TRIGGER_OPEN, name, both ?: waits ?: condition, error)
			      ?: add_loop_call(triggers, TRIGGER_CLOSE, name, waits, error);
	}
	/* After a stop, or a signal with no handler, poll() goes on waiting under this name. */
	return err ?: add_loop_call(triggers, TRIGGER_CLOSE, "restart_syscall", NULL, error);
}

int triggers_add_span(struct trigger_list *triggers, const char *text, enum rule_shape *shape,
		      bool *nest, struct error *error)
{
	const char *condition;
	auto_free char *head = split_condition(text, &condition);
	const struct trigger_form *form = find_form(span_forms, head);

	if (!strcmp(head, REQUEST_SPAN)) {
		*shape = SHAPE_REQUEST;
		return add_trigger(triggers, TRIGGER_OPEN, &request_form, head, head, condition,
				   error);
	}
	if (form) {
		const char *parts = head + strlen(form->prefix);

		*shape = form->shape;
		return add_trigger(triggers, TRIGGER_OPEN, form, head, parts, condition, error)
			       ?: add_trigger(triggers, TRIGGER_CLOSE, form, head, parts, NULL,
					      error);
	}
	if (find_form(probe_forms, head))
		return error_set(
			error, -EINVAL,
			"'%s' is a probe, not a span; give it to --on, with --off or --for", head);

	auto_free char *prefix = copy_prefix(head);
	struct nearest nearest = {.wanted = prefix};

	if (!strcmp(head, GC_SPAN)) {
		*shape = SHAPE_PAIR;
		return add_pause(triggers, condition, error);
	}
	for (size_t i = 0; i < ARRAY_SIZE(presets); i++) {
		if (!strcmp(head, presets[i].name) && !presets[i].category) {
			*shape = SHAPE_SYSCALL;
			return add_loop(triggers, condition, error);
		}
		if (!strcmp(head, presets[i].name)) {
			*shape = SHAPE_PAIR;
			/* Reclaim for a cgroup can allocate, and so enter direct reclaim. */
			*nest |= presets[i].stems[1] != NULL;
			return add_preset(triggers, &presets[i], condition, error);
		}
		nearest_offer(&nearest, presets[i].name);
	}
	nearest_offer(&nearest, REQUEST_SPAN);
	offer_prefixes(&nearest, span_forms);
	return error_set(
		error, -EINVAL,
		"'%s' is not a span, which is request, func:[BINARY:]SYMBOL, syscall:NAME, "
		"kernel:FUNCTION, loop, gc, reclaim or compaction%s",
		head, nearest_hint(&nearest));
}
