#include "rule/rule.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/nearest.h"
#include "base/text.h"
#include "os/clock.h"
#include "rule/cgroup_name.h"
#include "rule/events.h"
#include "rule/quantity.h"
#include "rule/value.h"

#define MAX_VALUE_LENGTH 32768
#define DEFAULT_BUDGET_PERCENT 25
#define DEFAULT_STACK_BYTES 16384
#define MIN_STACK_BYTES 256
#define FIRST_AUTO_THRESHOLD NS_PER_MS
#define MAX_PIDS 4096
#define MAX_NAME_LENGTH 64

enum option_storage {
	STORE_BY_FUNCTION,
	STORE_NOTHING, /* a flag: rule_finish() acts on the setting */
	STORE_DURATION,
	STORE_THRESHOLD, /* a duration, or auto */
	STORE_COUNT,
	STORE_PATH,
};

struct option_row {
	struct rule_option option;
	enum option_storage storage;
	int (*set)(struct rule *rule, const char *value, struct error *error);
	size_t offset; /* in struct rule, of a duration, a count or a path */
	uint64_t max;  /* of a count */
};

static const char *const pacer_names[] = {"auto", "ioctl", "timer", "always", NULL};
static const char *const scope_names[] = {"thread", "process", "cpu", "all", NULL};

const char *pacer_name(enum pacer pacer)
{
	return pacer_names[pacer];
}

/* Returns the index of VALUE in NAMES. */
static int choose(const char *const *names, const char *value, struct error *error)
{
	for (int i = 0; names[i]; i++)
		if (!strcasecmp(value, names[i]))
			return i;
	return error_set(error, -EINVAL, "'%s' is not one of %s, %s, %s and %s", value, names[0],
			 names[1], names[2], names[3]);
}

static int set_during(struct rule *rule, const char *value, struct error *error)
{
	return triggers_add_span(&rule->triggers, value, &rule->shape, &rule->nest, error);
}

static int set_on(struct rule *rule, const char *value, struct error *error)
{
	return triggers_add_probe(&rule->triggers, TRIGGER_OPEN, value, error);
}

static int set_off(struct rule *rule, const char *value, struct error *error)
{
	return triggers_add_probe(&rule->triggers, TRIGGER_CLOSE, value, error);
}

static int set_scope(struct rule *rule, const char *value, struct error *error)
{
	int index = choose(scope_names, value, error);

	if (index < 0)
		return index;
	rule->scope = index;
	return 0;
}

static int set_pacer(struct rule *rule, const char *value, struct error *error)
{
	int index = choose(pacer_names, value, error);

	if (index < 0)
		return index;
	rule->pacer = index;
	return 0;
}

static int set_label(struct rule *rule, const char *value, struct error *error)
{
	auto_free struct expression *label = xmalloc(sizeof(*label));
	int err = expression_parse(value, label, error);

	if (!err)
		rule->label = take(label);
	return err;
}

static int set_key(struct rule *rule, const char *value, struct error *error)
{
	const char *comma = strchrnul(value, ',');
	auto_free char *opening = copy_trimmed(value, comma - value);
	auto_free char *closing = *comma ? copy_trimmed(comma + 1, strlen(comma + 1)) : NULL;

	if (closing && (!*opening || !*closing || strchr(closing, ',')))
		return error_set(error, -EINVAL,
				 "'%s' is not one value, or two: that of --on and that of --off, "
				 "as in arg0,arg1",
				 value);
	rule->has_key = true;
	return expression_parse(opening, &rule->keys[TRIGGER_OPEN], error)
		       ?: expression_parse(closing ?: opening, &rule->keys[TRIGGER_CLOSE], error);
}

static int set_baseline(struct rule *rule, const char *value, struct error *error)
{
	uint64_t count = 0;
	int err = parse_count(value, 1, UINT32_MAX, &count, error);

	rule->baseline = count;
	return err;
}

static int set_limit(struct rule *rule, const char *value, struct error *error)
{
	const char *slash = strchr(value, '/');

	if (!slash)
		return error_set(error, -EINVAL, "'%s' is not N/DURATION, such as 10/1s or 100/min",
				 value);

	auto_free char *count = copy_trimmed(value, slash - value);
	auto_free char *per = copy_trimmed(slash + 1, strlen(slash + 1));
	auto_free char *duration = xasprintf("%s%s", isalpha((unsigned char)*per) ? "1" : "", per);
	int err = parse_count(count, 1, UINT32_MAX, &rule->limit_count, error)
			  ?: parse_duration(duration, &rule->limit_ns, error);

	if (!err && !rule->limit_ns)
		return error_set(error, -EINVAL, "the duration must be more than 0, as in 10/1s");
	return err;
}

static int set_budget(struct rule *rule, const char *value, struct error *error)
{
	return parse_percent(value, &rule->budget_percent, error);
}

static int add_event(struct rule *rule, const char *text, bool is_count, struct error *error)
{
	const struct event *others = is_count ? rule->counts.items : rule->events.items;
	size_t count = is_count ? rule->counts.count : rule->events.count;
	size_t limit = is_count ? PG_MAX_COUNTS : PG_MAX_EVENTS;
	struct event event;
	int err = event_parse(text, &event, error);

	if (err)
		return err;
	for (size_t i = 0; i < count; i++)
		if (others[i].type == event.type && others[i].config == event.config)
			return error_set(error, -EINVAL, "%s is given twice", event.name);
	if (count == limit)
		return error_set(error, -EINVAL, "a rule is limited to %zu of these events", limit);
	if (is_count && (event.period || event.frequency))
		return error_set(error, -EINVAL, "a count is exact and has no rate; write %s",
				 event.name);
	if (is_count)
		vec_push(&rule->counts, event);
	else
		vec_push(&rule->events, event);
	return 0;
}

static int add_events(struct rule *rule, const char *list, bool is_count, struct error *error)
{
	for (;; list++) {
		size_t length = event_text_length(list);
		auto_free char *text = copy_trimmed(list, length);
		int err = add_event(rule, text, is_count, error);

		list += length;
		if (err || !*list)
			return err;
	}
}

static int set_event(struct rule *rule, const char *value, struct error *error)
{
	return add_events(rule, value, false, error);
}

static int set_count(struct rule *rule, const char *value, struct error *error)
{
	return add_events(rule, value, true, error);
}

static int set_stacks(struct rule *rule, const char *value, struct error *error)
{
	uint64_t bytes = DEFAULT_STACK_BYTES;
	int err = 0;

	if (!strcasecmp(value, "fp"))
		bytes = 0;
	else if (!strncasecmp(value, "auto,", 5))
		err = parse_count(value + 5 + strspn(value + 5, " "), MIN_STACK_BYTES,
				  PG_MAX_STACK_BYTES, &bytes, error);
	else if (strcasecmp(value, "auto") != 0)
		err = error_set(error, -EINVAL,
				"'%s' is not auto (DWARF), auto,BYTES or fp (frame pointers)",
				value);
	if (!err)
		rule->stack_bytes = (bytes + 7) & ~7U;
	return err;
}

static int set_name(struct rule *rule, const char *value, struct error *error)
{
	/* bpffs allows no dot in a name. */
	bool is_valid = *value != '-' && strlen(value) <= MAX_NAME_LENGTH;

	for (const char *c = value; *c; c++)
		is_valid &= isalnum((unsigned char)*c) || *c == '-' || *c == '_';
	if (!is_valid)
		return error_set(error, -EINVAL,
				 "'%s' is not a name: "
				 "use up to %d letters, digits, '_' and '-', as in slow-queries",
				 value, MAX_NAME_LENGTH);
	rule->name = xstrdup(value);
	return 0;
}

static int add_pid(struct rule *rule, const char *text, struct error *error)
{
	uint64_t pid;
	int err = parse_count(text, 1, INT_MAX, &pid, error);

	if (err)
		return err;
	vec_for_each(other, &rule->pids)
		if (*other == (pid_t)pid)
			return 0;
	if (rule->pids.count == MAX_PIDS)
		return error_set(error, -EINVAL, "a rule is limited to %d pids; use --cgroup",
				 MAX_PIDS);
	vec_push(&rule->pids, (pid_t)pid);
	return 0;
}

/* Spaces separate too, as pidof and pgrep print them. */
static int set_pid(struct rule *rule, const char *value, struct error *error)
{
	auto_free char *list = xstrdup(value);
	char *rest = list;
	int err = 0;

	for (const char *text; !err && (text = strtok_r(rest, ", \t\n", &rest));)
		err = add_pid(rule, text, error);
	if (!err && !rule->pids.count)
		return error_set(error, -EINVAL, "'%s' holds no pid", value);
	rule->target = TARGET_PIDS;
	return err;
}

static int set_cgroup(struct rule *rule, const char *value, struct error *error)
{
	return cgroup_name_read(value, &rule->cgroup, error);
}

#define DURATION(field) .storage = STORE_DURATION, .offset = offsetof(struct rule, field)
#define COUNT(field, most)                                                                         \
	.storage = STORE_COUNT, .offset = offsetof(struct rule, field), .max = (most)
#define PATH(field) .storage = STORE_PATH, .offset = offsetof(struct rule, field)

static const struct option_row rows[] = {
	// clang-format off
	{{"during", 0, "SPAN", 0,
	  "each request, func:[BINARY:]SYMBOL, syscall:NAME, kernel:FUNCTION, loop, gc, reclaim or compaction is a "
	  "window"}, .set = set_during},
	{{"on", 0, "PROBE", OPTION_REPEATS, "open a window at PROBE; may repeat"}, .set = set_on},
	{{"off", 0, "PROBE", OPTION_REPEATS, "close it at PROBE; may repeat"}, .set = set_off},
	{{"key", 0, "EXPR[,EXPR]", 0,
	  "pair --on with --off by this value, not by thread; the second is that of --off, if it "
	  "differs"}, .set = set_key},
	{{"nest", 0, NULL, 0, "count the depth of --on and --off"}, .storage = STORE_NOTHING},
	{{"for", 0, "DURATION", 0, "close it this long after --on"}, DURATION(for_ns)},
	{{"bpf", 0, "OBJECT", 0, "let your own BPF programs open and close the gate"},
	 PATH(bpf_object)},
	{{"manual", 0, NULL, 0, "no trigger: only 'perfgate ctl' or bpftool opens the gate"},
	 .storage = STORE_NOTHING},
	{{"scope", 0, "SCOPE", 0,
	  "whose samples a window admits: thread (default), process, cpu or all"},
	 .set = set_scope},
	{{"label", 0, "EXPR", 0, "name each window by a value at its opening probe: a field, argN, a "
	  "variable, *(u32 *)(arg0 + 16) or str(arg0)"}, .set = set_label},
	{{"slower-than", 0, "DURATION", 0,
	  "keep only windows that lasted this long; auto keeps the slowest, about 20 a second"},
	 .storage = STORE_THRESHOLD, .offset = offsetof(struct rule, slower_than_ns)},
	{{"after", 0, "DURATION", 0,
	  "start sampling when a window is this old (default: a fifth of --slower-than when only "
	  "time is sampled, else 0)"}, DURATION(after_ns)},
	{{"before", 0, "DURATION", 0,
	  "also keep what the target ran in this long before each kept window, for 'report --before'"},
	 DURATION(before_ns)},
	{{"baseline", 0, "N", 0, "also sample one window in N, to compare with"},
	 .set = set_baseline},
	{{"timeout", 0, "DURATION", 0,
	  "end a window that is open this long (default: 10s, or twice --slower-than; 0: never)"},
	 DURATION(timeout_ns)},
	{{"max-windows", 0, "N", 0, "stop after N kept windows"},
	 COUNT(max_windows, INT64_MAX)},
	{{"limit", 0, "N/DURATION", 0, "keep at most N windows per DURATION"}, .set = set_limit},
	{{"budget", 0, "PERCENT", OPTION_OVERRIDES,
	  "the most of one CPU that ticks and probes may cost, or none (default: 25 in record and 2 "
	  "in the daemon, for each CPU that the target keeps busy, and at least for one)"}, .set = set_budget},
	{{"event", 'e', "EVENT", OPTION_REPEATS,
	  "sample NAME, rNNN or NAME/period=N/; may repeat (default: cpu-clock)"},
	 .set = set_event},
	{{"frequency", 'F', "HZ", 0, "samples a second (default: 5000)"},
	 COUNT(frequency, MAX_FREQUENCY)},
	{{"period", 'c', "N", 0, "one sample every N events"}, COUNT(period, MAX_PERIOD)},
	{{"data", 0, NULL, 0, "record the sampled data addresses"}, .storage = STORE_NOTHING},
	{{"count", 0, "EVENT", OPTION_REPEATS, "count EVENT exactly in each window; may repeat"},
	 .set = set_count},
	{{"stacks", 0, "MODE", 0,
	  "auto[,BYTES] unwinds a copy of the stack (default: auto,16384); fp follows frame "
	  "pointers"}, .set = set_stacks},
	{{"pacer", 0, "PACER", 0, "auto (default), ioctl, timer or always"}, .set = set_pacer},
	{{"name", 0, "NAME", 0, "pin the rule, for status, ctl and bpftool"}, .set = set_name},
	{{"bpffs", 0, "DIR", OPTION_OVERRIDES, "where to pin it (default: /sys/fs/bpf)"},
	 PATH(bpffs)},
	{{"pid", 'p', "PID[,PID]", OPTION_REPEATS | OPTION_TARGET,
	  "these processes, with their threads and children"}, .set = set_pid},
	{{"cgroup", 0, "PATH", OPTION_TARGET, "this cgroup and those below it; a shell pattern also matches cgroups made later"},
	 .set = set_cgroup},
	{{"all", 'a', NULL, OPTION_TARGET, "the whole system"}, .storage = STORE_NOTHING},
	// clang-format on
};

const struct rule_option *rule_option_at(size_t index)
{
	return index < ARRAY_SIZE(rows) ? &rows[index].option : NULL;
}

const struct rule_option *rule_option_named(const char *name)
{
	for (const struct option_row *row = rows; row < rows + ARRAY_SIZE(rows); row++)
		if (!strcasecmp(name, row->option.name))
			return &row->option;
	return NULL;
}

struct rule *rule_new(void)
{
	struct rule *rule = xcalloc(1, sizeof(*rule));

	rule->stack_bytes = DEFAULT_STACK_BYTES;
	rule->budget_percent = DEFAULT_BUDGET_PERCENT;
	return rule;
}

void rule_free(struct rule *rule)
{
	if (!rule)
		return;
	triggers_free(&rule->triggers);
	vec_for_each(setting, &rule->settings)
		free(setting->value);
	vec_free(&rule->settings);
	vec_free(&rule->pids);
	vec_free(&rule->events);
	vec_free(&rule->counts);
	free(rule->cgroup);
	free(rule->bpf_object);
	free(rule->label);
	free(rule->name);
	free(rule->bpffs);
	free(rule);
}

static struct rule_setting *find_setting(const struct rule *rule, const char *name)
{
	vec_for_each(setting, &rule->settings)
		if (!strcmp(setting->option->name, name))
			return setting;
	return NULL;
}

const char *rule_get(const struct rule *rule, const char *name)
{
	const struct rule_setting *setting = find_setting(rule, name);

	return setting ? setting->value ?: "" : NULL;
}

bool rule_is_loop(const struct rule *rule)
{
	return rule->shape == SHAPE_SYSCALL &&
	       rule->triggers.items->probe->kind == PROBE_TRACEPOINT;
}

static int set_flag(struct rule *rule, const struct option_row *row, const char *value,
		    struct error *error)
{
	const bool was_yes = find_setting(rule, row->option.name);
	bool is_yes = true;
	const int err = value ? parse_flag(value, &is_yes, error) : 0;

	if (err)
		return err;
	if (was_yes && !is_yes)
		return error_set(error, -EINVAL, "given as both yes and no; keep one");
	if (is_yes && !was_yes)
		vec_push(&rule->settings, (struct rule_setting){&row->option, NULL});
	return 0;
}

static int store_auto_threshold(struct rule *rule, char **value, struct error *error)
{
	if (strcasecmp(*value, "auto") != 0)
		return error_set(error, -EINVAL,
				 "'%s' is neither auto nor a duration, such as 10ms", *value);
	free(*value);
	*value = xstrdup("auto");
	rule->auto_threshold = true;
	rule->slower_than_ns = FIRST_AUTO_THRESHOLD;
	return 0;
}

/* May respell *VALUE, so that equal values are described alike. */
static int store(struct rule *rule, const struct option_row *row, char **value, struct error *error)
{
	void *field = (char *)rule + row->offset;

	if (row->storage == STORE_PATH) {
		free(*(char **)field);
		*(char **)field = xstrdup(*value);
		return value_check_path(*value, error);
	}
	if (row->storage == STORE_COUNT)
		return parse_count(*value, 1, row->max, field, error);
	if (row->storage == STORE_BY_FUNCTION)
		return row->set(rule, *value, error);
	if (row->storage == STORE_THRESHOLD && isalpha((unsigned char)**value))
		return store_auto_threshold(rule, value, error);

	int err = parse_duration(*value, field, error);

	if (!err) {
		free(*value);
		*value = spell_duration(*(uint64_t *)field);
	}
	return err;
}

static int set_value(struct rule *rule, const struct option_row *row, const char *text,
		     struct error *error)
{
	const struct rule_option *option = &row->option;
	struct rule_setting *earlier = find_setting(rule, option->name);
	auto_free char *value = text ? copy_trimmed(text, strlen(text)) : NULL;

	if (!value || !*value)
		return error_set(error, -EINVAL, "needs a value: %s", option->argument);
	if (strlen(value) > MAX_VALUE_LENGTH)
		return error_set(error, -EINVAL, "a value is limited to %d bytes",
				 MAX_VALUE_LENGTH);
	if (earlier && !(option->use & (OPTION_REPEATS | OPTION_OVERRIDES)))
		return error_set(error, -EINVAL, "given twice, as '%s' and '%s'; keep one",
				 earlier->value, value);

	int err = store(rule, row, &value, error);

	if (err)
		return err;
	if (earlier && option->use & OPTION_OVERRIDES) {
		free(earlier->value);
		earlier->value = take(value);
	} else {
		vec_push(&rule->settings, (struct rule_setting){option, take(value)});
	}
	return 0;
}

int rule_set(struct rule *rule, const char *name, const char *value, struct error *error)
{
	struct nearest nearest = {.wanted = name};

	for (const struct option_row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		if (strcasecmp(name, row->option.name) != 0) {
			nearest_offer(&nearest, row->option.name);
			continue;
		}

		auto_free char *meant = NULL;
		int err = value ? value_read(value, &meant, error) : 0;

		if (!err)
			err = row->option.argument ? set_value(rule, row, meant, error)
						   : set_flag(rule, row, meant, error);
		return err ? error_prefix(error, err, "--%s", row->option.name) : 0;
	}
	return error_set(error, -EINVAL, "unknown option '%s'%s", name, nearest_hint(&nearest));
}

char *rule_describe(const struct rule *rule)
{
	char *text = xstrdup("");

	for (const struct option_row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		vec_for_each(setting, &rule->settings) {
			if (setting->option != &row->option)
				continue;

			auto_free char *value = setting->value ? shell_quote(setting->value) : NULL;
			auto_free char *before = text;

			text = xasprintf("%s%s--%s%s%s", before, *before ? " " : "",
					 row->option.name, value ? " " : "", value ?: "");
		}
	}
	return text;
}
