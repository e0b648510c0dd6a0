#include "rule/cgroup_name.h"

#include <errno.h>
#include <string.h>

#include "rule/value.h"

#define SPECIALS "*?[]\\"
/* It is matched twice, and each time with a slash before and a bit after. */
#define LONGEST_PATTERN (PG_MAX_PATTERN_BLOCKS * PG_PATTERN_BITS / 2 - 2)

bool cgroup_is_pattern(const char *name)
{
	return strpbrk(name, "*?[");
}

/* With one slash before each name. A backslash that escapes nothing is itself, as systemd's are. */
static char *plain_pattern(const char *path, bool is_literal)
{
	auto_free char *names = xstrdup(path);
	char *pattern = xmalloc(2 * strlen(path) + 2);
	char *out = pattern;

	for (char *rest = names, *at; (at = strtok_r(rest, "/", &rest));) {
		if (!strcmp(at, "."))
			continue;
		for (*out++ = '/'; *at; *out++ = *at++) {
			if (!is_literal && *at == '\\' && at[1] && strchr(SPECIALS, at[1]))
				*out++ = *at++;
			else if (strchr(is_literal ? SPECIALS : "\\", *at))
				*out++ = '\\';
		}
	}
	*out = '\0';
	return pattern;
}

int cgroup_pattern_compile(const char *pattern, struct automaton *automaton, struct error *error)
{
	auto_free char *wild = plain_pattern(pattern, false);
	auto_free char *literal = plain_pattern(pattern, true);

	if (strlen(pattern) > LONGEST_PATTERN)
		return error_set(error, -EINVAL,
				 "a cgroup's pattern is limited to %d bytes; use * for more of it",
				 LONGEST_PATTERN);

	const char *problem =
		automaton_add(automaton, wild, true) ?: automaton_add(automaton, literal, true);

	return problem ? error_set(error, -EINVAL, "'%s': %s", pattern, problem) : 0;
}

/* The daemon would wait for ever for a cgroup whose name is really a list. */
static int refuse_mistakes(const char *typed, struct error *error)
{
	static const struct {
		const char *marks[10];
		const char *complaint;
	} mistakes[] = {
		{{"{"},
		 "has braces, which are not expanded; use *, ? or [...], or a rule for each"},
		{{",", ";", "\t", "\n", " /", ".slice ", ".service ", ".scope ", "\" "},
		 "is a list, but a rule has one cgroup; name their parent or a pattern, or write a "
		 "rule for each"},
		{{"$(", "-$", "/$", "@$"},
		 "would be taken literally; write the path in full, or with * for what varies"},
		{{"\"", "“", "”"}, "has a quote inside; put quotes around the whole path, or none"},
		{{"‐", "‑", "–", "—", "−"}, "has a typographic dash; write '-'"},
	};
	const bool is_meant = typed[strlen(typed) - 1] == '/';

	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		for (const char *const *mark = mistakes[i].marks; *mark; mark++) {
			const char *found = strstr(typed, *mark);

			if (found && (!is_meant || (found > typed && found[-1] == '/')))
				return error_set(
					error, -EINVAL,
					"'%s' %s. If that is its real name, end it with '/'", typed,
					mistakes[i].complaint);
		}
	}
	return is_meant ? 0 : value_check_path(typed, error);
}

int cgroup_name_read(const char *typed, char **name, struct error *error)
{
	auto_with(automaton_free) struct automaton automaton = {0};
	int status = refuse_mistakes(typed, error);

	/* A lone bracket may be a part of a real name. */
	if (!status && strpbrk(typed, "*?"))
		status = cgroup_pattern_compile(typed, &automaton, error);
	/* As /proc/PID/cgroup shows it. */
	if (!status)
		*name = xstrdup(strncmp(typed, "0::/", 4) ? typed : typed + strlen("0::"));
	return status;
}
