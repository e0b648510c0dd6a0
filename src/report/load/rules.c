#include "report/load/rules.h"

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
struct rule_identity rule_identity_of(const char *name, const char *command)
{
	struct rule_identity identity = {.name = name ? xstrdup(name) : NULL,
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

struct rule_identity rule_identity_read(struct capture_reader *reader)
{
	auto_free char *name = setting_of(reader, "name");
	auto_free char *command = setting_of(reader, "rule");

	return rule_identity_of(name, command ?: "");
}

void rule_identity_free(struct rule_identity *identity)
{
	free(identity->name);
	free(identity->triggers);
}

/* A rule need not have a name, so its triggers serve too, or any one of them. */
bool rule_is_called(const struct rule_identity *identity, const char *wanted)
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
