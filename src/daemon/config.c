#include "daemon/config.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistr.h>

#include "base/error.h"
#include "base/format.h"
#include "base/memory.h"
#include "base/nearest.h"
#include "os/bpffs.h"
#include "os/clock.h"
#include "rule/quantity.h"
#include "rule/value.h"

#define DEFAULT_OUTPUT "/var/lib/perfgate"
#define DEFAULT_ROTATE_NS (600 * NS_PER_S)
#define DEFAULT_DISK_LIMIT (1ULL << 30)
#define DEFAULT_BUDGET_PERCENT 2
#define MIN_ROTATE_NS NS_PER_S
#define MIN_DISK_PER_RULE (512 * 1024ULL)

enum config_section {
	SECTION_NONE,
	SECTION_DAEMON,
	SECTION_RULE,
};

#define SETTING_COUNT 6

struct config_reader {
	int line; /* that is being read */
	struct config *config;
	enum config_section section;
	int setting_lines[SETTING_COUNT]; /* 0: not set */
	VEC(const char *) rule_keys;	  /* that the present rule has set */
};

static int set_path(char **path, const char *value, struct error *error)
{
	free(*path);
	*path = xstrdup(value);
	return value_check_path(value, error);
}

static int set_output(struct config *config, const char *value, struct error *error)
{
	return set_path(&config->output, value, error);
}

static int set_bpffs(struct config *config, const char *value, struct error *error)
{
	return set_path(&config->bpffs, value, error);
}

static int set_rotate(struct config *config, const char *value, struct error *error)
{
	int result = parse_duration(value, &config->rotate_ns, error);

	if (!result && config->rotate_ns < MIN_ROTATE_NS)
		return error_set(error, -EINVAL, "'%s' is too short; the least is 1s", value);
	return result;
}

static int set_disk_limit(struct config *config, const char *value, struct error *error)
{
	return parse_size(value, &config->disk_limit, error);
}

static int set_listen(struct config *config, const char *value, struct error *error)
{
	return address_parse(value, &config->listen, error);
}

static int set_serve_labels(struct config *config, const char *value, struct error *error)
{
	return parse_flag(value, &config->serve_labels, error);
}

static const struct daemon_setting {
	const char *key;
	int (*set)(struct config *config, const char *value, struct error *error);
} settings[SETTING_COUNT] = {
	{"output", set_output},
	{"rotate", set_rotate},
	{"disk-limit", set_disk_limit},
	{"listen", set_listen},
	{"serve-labels", set_serve_labels},
	{"bpffs", set_bpffs},
};

static const struct daemon_setting *find_setting(const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (!strcmp(key, settings[i].key))
			return &settings[i];
	return NULL;
}

static int refuse_repeat(const char *key, struct error *error)
{
	return error_set(error, -EINVAL, "'%s' is set twice; keep one", key);
}

static int refuse_setting(const char *key, struct error *error)
{
	struct nearest nearest = {.wanted = key};

	if (rule_option_named(key))
		return error_set(error, -EINVAL, "'%s' belongs under [rule NAME], not [daemon]",
				 key);
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		nearest_offer(&nearest, settings[i].key);
	return error_set(error, -EINVAL, "unknown key '%s'%s", key,
			 *nearest_hint(&nearest) ? nearest.hint
						 : "; [daemon] takes output, rotate, disk-limit, "
						   "listen, serve-labels and bpffs");
}

static int read_setting(struct config_reader *reader, const char *key, const char *value,
			struct error *error)
{
	const struct daemon_setting *setting = find_setting(key);

	if (!setting)
		return refuse_setting(key, error);
	if (reader->setting_lines[setting - settings])
		return refuse_repeat(key, error);
	reader->setting_lines[setting - settings] = reader->line;

	auto_free char *meant = NULL;
	int result = value_read(value ?: "", &meant, error);

	if (!result && !*meant)
		return error_set(error, -EINVAL, "'%s' needs a value; or leave the line out", key);
	result = result ?: setting->set(reader->config, meant, error);
	return result ? error_prefix(error, result, "%s", key) : 0;
}

static int read_rule_key(struct config_reader *reader, const char *key, const char *value,
			 struct error *error)
{
	struct rule *rule = reader->config->rules.items[reader->config->rules.count - 1].rule;
	const struct rule_option *option = rule_option_named(key);

	if (!strcmp(key, "name"))
		return error_set(error, -EINVAL, "a rule is named by its section: [rule NAME]");
	if (find_setting(key) && !option)
		return error_set(error, -EINVAL, "'%s' belongs under [daemon], not in a rule", key);
	/* Only on a command line may the last one win. */
	vec_for_each(earlier, &reader->rule_keys)
		if (!strcmp(key, *earlier))
			return refuse_repeat(key, error);
	if (option && !(option->use & OPTION_REPEATS))
		vec_push(&reader->rule_keys, option->name);
	return rule_set(rule, key, value, error);
}

/* KEY is in lower case, with dashes. VALUE is as typed, less its comment; or NULL. */
static int read_key(struct config_reader *reader, const char *key, const char *value,
		    struct error *error)
{
	if (reader->section == SECTION_DAEMON)
		return read_setting(reader, key, value, error);
	if (reader->section == SECTION_RULE)
		return read_rule_key(reader, key, value, error);
	return error_set(error, -EINVAL, "'%s' is in no section; put [%s] above it", key,
			 find_setting(key) ? "daemon" : "rule NAME");
}

static int begin_rule(struct config *config, const char *text, int line, struct error *error)
{
	auto_free char *name = NULL;
	const int result = value_read(text, &name, error);

	if (result)
		return result;
	if (!*name)
		return error_set(error, -EINVAL, "a rule needs a name, as in [rule slow-queries]");
	vec_for_each(other, &config->rules)
		if (!strcmp(other->rule->name, name))
			return error_set(error, -EINVAL,
					 "line %d already has a rule '%s'; rename one of them",
					 other->line, name);
	if (config->rules.count == CONFIG_MAX_RULES)
		return error_set(error, -E2BIG, "a daemon runs at most %d rules", CONFIG_MAX_RULES);

	struct rule *rule = rule_new();

	vec_push(&config->rules, (struct config_rule){rule, line});
	return rule_set(rule, "name", name, error);
}

static int begin_section(struct config_reader *reader, const char *title, struct error *error)
{
	size_t word = strcspn(title, " \t");

	if (!strcasecmp(title, "daemon")) {
		reader->section = SECTION_DAEMON;
		return 0;
	}
	if (word != strlen("rule") || strncasecmp(title, "rule", word) != 0)
		return error_set(error, -EINVAL,
				 "unknown section [%s]; there are [daemon] and [rule NAME]", title);
	reader->section = SECTION_RULE;
	reader->rule_keys.count = 0;
	return begin_rule(reader->config, title + word + strspn(title + word, " \t"), reader->line,
			  error);
}

/* Outside quotes, ';' or '#' starts a comment at the start, or after a space or a section. */
static size_t length_before_comment(const char *line)
{
	const size_t length = strlen(line);

	for (const char *at = line; at && *at; at = skip_character_or_quotation(line, at))
		if (strchr(";#", *at) &&
		    (at == line || at[-1] == ']' || isspace((unsigned char)at[-1])))
			return at - line;
	return length;
}

static int read_section(const char *header, struct config_reader *reader, struct error *error)
{
	const char *end = strchr(header, ']');

	if (!end || end[1])
		return error_set(error, -EINVAL,
				 "a section stands alone on its line, as [daemon] or [rule NAME]");

	auto_free char *title = copy_trimmed(header + 1, end - header - 1);

	return begin_section(reader, title, error);
}

static int read_entry(const char *entry, struct config_reader *reader, struct error *error)
{
	const char *separator = entry + strcspn(entry, "=:");
	auto_free char *key = copy_trimmed(entry, separator - entry);

	if (!*key || strpbrk(key, " \t"))
		return error_set(error, -EINVAL,
				 "'%.60s' is not a key; write KEY = VALUE on one line", key);
	for (char *at = key; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
	return read_key(reader, key, *separator ? separator + 1 : NULL, error);
}

static int read_line(const char *typed, struct config_reader *reader, struct error *error)
{
	if (strlen(typed) > CONFIG_MAX_LINE)
		return error_set(error, -EINVAL, "the line is longer than %d bytes",
				 CONFIG_MAX_LINE);

	/* This drops a byte order mark, too. */
	auto_free char *plain = copy_with_plain_spaces(typed);
	auto_free char *line = copy_trimmed(plain, length_before_comment(plain));

	if (!*line)
		return 0;
	if (u8_check((const uint8_t *)line, strlen(line)))
		return error_set(error, -EINVAL, "this line is not UTF-8; save the file as UTF-8");
	return *line == '[' ? read_section(line, reader, error) : read_entry(line, reader, error);
}

/* TEXT has room for one byte more than the limit. */
static int read_text(const char *path, char *text, struct error *error)
{
	auto_fclose FILE *file = fopen(path, "re");

	if (!file)
		return error_errno(error, "cannot open the config file %s", path);

	const size_t size = fread(text, 1, CONFIG_MAX_BYTES + 1, file);

	if (ferror(file))
		return error_errno(error, "%s: cannot read the file", path);
	if (size > CONFIG_MAX_BYTES)
		return error_set(error, -EFBIG, "%s: the file is larger than 1 MiB", path);
	if (memchr(text, '\0', size))
		return error_set(error, -EINVAL,
				 "%s: this is not UTF-8 text; if it is UTF-16, save it as UTF-8",
				 path);
	text[size] = '\0';
	return 0;
}

static int read_file(const char *path, struct config_reader *reader, struct error *error)
{
	auto_free char *text = xmalloc(CONFIG_MAX_BYTES + 1);
	int result = read_text(path, text, error);

	for (const char *rest = text; !result && *rest;) {
		auto_free char *line = xstrndup(rest, strcspn(rest, "\r\n"));

		rest += strlen(line);
		rest += *rest == '\r';
		rest += *rest == '\n';
		reader->line++;
		result = read_line(line, reader, error);
		if (result)
			error_prefix(error, result, "%s:%d", path, reader->line);
	}
	return result;
}

static int finish_rule(const struct config *config, struct rule *rule, struct error *error)
{
	if (!rule_get(rule, "cgroup") && !rule_get(rule, "pid") && !rule_get(rule, "all"))
		return error_set(error, -EINVAL, "it has no target; set cgroup, pid or all");

	const int result =
		rule_get(rule, "bpffs") ? 0 : rule_set(rule, "bpffs", config->bpffs, error);

	if (!rule_get(rule, "budget"))
		rule->budget_percent = DEFAULT_BUDGET_PERCENT;
	return result ?: rule_finish(rule, error);
}

int config_load(const char *path, struct config *config, struct error *error)
{
	struct config_reader reader = {.config = config};

	*config = (struct config){
		.output = xstrdup(DEFAULT_OUTPUT),
		.bpffs = xstrdup(BPFFS_DEFAULT),
		.rotate_ns = DEFAULT_ROTATE_NS,
		.disk_limit = DEFAULT_DISK_LIMIT,
	};

	int result = read_file(path, &reader, error);

	vec_free(&reader.rule_keys);
	if (result)
		return result;
	/* An editor may have emptied the file just as it was reloaded. */
	if (reader.section == SECTION_NONE)
		return error_set(error, -EINVAL,
				 "%s:1: there is no [daemon] or [rule NAME] section", path);
	vec_for_each(entry, &config->rules) {
		result = finish_rule(config, entry->rule, error);
		if (result)
			return error_prefix(error, result, "%s:%d: rule %s", path, entry->line,
					    entry->rule->name);
	}

	uint64_t least = MIN_DISK_PER_RULE * (config->rules.count ?: 1);

	if (config->disk_limit < least)
		return error_set(error, -EINVAL,
				 "%s:%d: disk-limit must be at least %s, which is %s for each rule",
				 path, reader.setting_lines[find_setting("disk-limit") - settings],
				 format_bytes(least).text, format_bytes(MIN_DISK_PER_RULE).text);
	return 0;
}

void config_free(struct config *config)
{
	vec_for_each(entry, &config->rules)
		rule_free(entry->rule);
	vec_free(&config->rules);
	free(take(config->output));
	free(take(config->bpffs));
}

void config_print(const struct config *config, FILE *out)
{
	auto_free char *listen = config->listen.size ? address_text(&config->listen) : NULL;
	auto_free char *rotate = spell_duration(config->rotate_ns);

	fprintf(out, "output      %s\nrotate      %s\ndisk-limit  %s\nlisten      %s\n",
		config->output, rotate, format_bytes(config->disk_limit).text, listen ?: "no");
	fprintf(out, "serve-labels %s\n", config->serve_labels ? "yes" : "no");
	vec_for_each(entry, &config->rules) {
		auto_free char *options = rule_describe(entry->rule);

		fprintf(out, "rule %s: %s\n", entry->rule->name, options);
	}
}
