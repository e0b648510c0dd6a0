#include "report/load/rules.h"

#include <errno.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"

/* The options that say where a window opens and ends. */
static const struct {
	const char *name;
	bool has_value;
} trigger_options[] = {
	{"--during", true}, {"--on", true},    {"--off", true},	    {"--for", true},
	{"--bpf", true},    {"--nest", false}, {"--manual", false},
};

/* The length of the first word of TEXT, which shell_quote() wrote. */
static size_t word_length(const char *text)
{
	bool quoted = false;
	size_t length = 0;

	for (; text[length] && (quoted || text[length] != ' '); length++) {
		quoted ^= text[length] == '\'';
		length += !quoted && text[length] == '\\' && text[length + 1];
	}
	return length;
}

static const char *next_word(const char *text)
{
	const char *end = text + word_length(text);

	return end + (*end != '\0');
}

static bool word_is(const char *text, const char *word)
{
	return word_length(text) == strlen(word) && !strncmp(text, word, strlen(word));
}

/* The length of the trigger option that starts TEXT, with its value; 0 if none does. */
static size_t trigger_length(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(trigger_options); i++) {
		if (!word_is(text, trigger_options[i].name))
			continue;

		const char *last = trigger_options[i].has_value ? next_word(text) : text;

		return last + word_length(last) - text;
	}
	return 0;
}

static char *setting_of(struct capture_reader *reader, const char *name)
{
	auto_free char *sql = xasprintf("SELECT value FROM settings WHERE name = '%s'", name);
	auto_finalize sqlite3_stmt *row = capture_query(reader, sql);
	const char *value = capture_next(reader, row) ? capture_text(row, 0) : NULL;

	return value ? xstrdup(value) : NULL;
}

/* From the command line, since `triggers` lacks --for and --bpf, and is empty until a commit. */
struct rule_identity rule_identity_read(struct capture_reader *reader)
{
	auto_free char *command = setting_of(reader, "rule") ?: xstrdup("");
	struct rule_identity identity = {.name = setting_of(reader, "name"),
					 .triggers = xcalloc(strlen(command) + 1, 1)};
	char *end = identity.triggers;

	for (const char *at = command; *at;) {
		const size_t length = trigger_length(at);

		if (!length) {
			at = next_word(at);
			continue;
		}
		if (end > identity.triggers)
			*end++ = ' ';
		end = mempcpy(end, at, length);
		identity.key += hash_bytes(0, at, length);
		identity.has_user_programs |= word_is(at, "--bpf");
		at = next_word(at + length);
	}
	identity.key = hash_text(identity.key, identity.name);
	return identity;
}

void rule_identity_free(struct rule_identity *identity)
{
	free(identity->name);
	free(identity->triggers);
}

/* A rule need not have a name, so its triggers serve too, or any one of them. */
static bool is_called(const struct rule_identity *identity, const char *wanted)
{
	auto_free char *quoted = shell_quote(wanted);

	if (!strcmp(wanted, identity->triggers) ||
	    (identity->name && !strcmp(wanted, identity->name)))
		return true;
	for (const char *at = identity->triggers; *at; at = next_word(at))
		if (*at != '-' && word_is(at, quoted))
			return true;
	return false;
}

static struct rule_group *group_of(struct rule_groups *groups, struct rule_identity identity)
{
	vec_for_each(group, &groups->list) {
		if (group->identity.key == identity.key) {
			rule_identity_free(&identity);
			return group;
		}
	}
	vec_push(&groups->list, (struct rule_group){.identity = identity});
	return &groups->list.items[groups->list.count - 1];
}

static int refuse_choice(const char *wanted, const struct rule_groups *others, struct error *error)
{
	auto_free char *names = xstrdup("");

	vec_for_each(group, &others->list) {
		auto_free char *before = names;
		auto_free char *name =
			text_escape(group->identity.name ?: group->identity.triggers, NULL);

		names = xasprintf("%s%s%s", before, *before ? ", " : "", name);
	}
	return error_set(error, -EINVAL,
			 "no capture is of the rule '%s'; --rule takes a name or a trigger of: %s",
			 wanted, names);
}

int rule_groups_find(const struct report_request *request, struct rule_groups *groups,
		     struct error *error)
{
	auto_with(rule_groups_free) struct rule_groups others = {0};

	for (size_t i = 0; i < request->path_count; i++) {
		struct capture_reader reader;

		capture_open(&reader, request->paths[i]);

		const struct rule_identity identity = rule_identity_read(&reader);
		const bool chosen =
			!request->filter.rule || is_called(&identity, request->filter.rule);
		struct rule_group *group = group_of(chosen ? groups : &others, identity);
		const int status = capture_close(&reader, error);

		if (status)
			return status;
		vec_push(&group->paths, request->paths[i]);
		if (chosen)
			vec_push(&groups->paths, request->paths[i]);
	}
	return request->filter.rule && !groups->list.count
		       ? refuse_choice(request->filter.rule, &others, error)
		       : 0;
}

void rule_groups_free(struct rule_groups *groups)
{
	vec_for_each(group, &groups->list) {
		rule_identity_free(&group->identity);
		vec_free(&group->paths);
	}
	vec_free(&groups->list);
	vec_free(&groups->paths);
}
