#include "rule/quantity.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "os/clock.h"
#include "base/memory.h"
#include "rule/value.h"

#define DIGITS "0123456789"
#define NS_PER_DAY (86400 * NS_PER_S)
#define MAX_DAYS 3650
#define MAX_BYTES (1ULL << 60)

struct quantity_unit {
	const char *names; /* the usual one first, and each followed by a space */
	uint64_t size;
};

/* From the largest. */
static const struct quantity_unit time_units[] = {
	{"d day days ", NS_PER_DAY},
	{"h hr hrs hour hours ", 3600 * NS_PER_S},
	{"min m mins minute minutes ", 60 * NS_PER_S},
	{"s sec secs second seconds ", NS_PER_S},
	{"ms msec millisecond milliseconds ", NS_PER_MS},
	{"us µs μs usec microsecond microseconds ", NS_PER_US},
	{"ns nsec nanosecond nanoseconds ", 1},
	{},
};

static const struct quantity_unit size_units[] = {
	{"B ", 1},
	{"KiB K ", 1ULL << 10},
	{"MiB M ", 1ULL << 20},
	{"GiB G ", 1ULL << 30},
	{"TiB T ", 1ULL << 40},
	{"kB ", 1000},
	{"MB ", 1000000},
	{"GB ", 1000000000},
	{"TB ", 1000000000000},
	{},
};

static const struct quantity_unit *find_unit(const struct quantity_unit *unit, const char *word,
					     size_t length)
{
	for (; unit->names; unit++)
		for (const char *name = unit->names; *name; name = strchr(name, ' ') + 1)
			if (!strncasecmp(name, word, length) && name[length] == ' ')
				return unit;
	return NULL;
}

/* "1,000" is a thousand to some and one to others, so no such mark between digits is guessed at. */
static int check_digits(const char *text, bool is_whole, struct error *error)
{
	for (const char *at = text; *(at += strcspn(at, DIGITS));) {
		const char *mark = at + strspn(at, DIGITS);
		const char *next = mark + (quote_size(mark) ?: *mark && strchr(",_ ", *mark));
		const size_t digits = strspn(next, DIGITS);
		const int before = (int)(mark - text);

		at = next;
		if (!digits)
			continue;

		const bool may_be_fraction = *mark == ',' && !is_whole;
		const bool may_be_thousands = digits == 3 && *text != '0';

		if (may_be_fraction && may_be_thousands)
			return error_set(
				error, -EINVAL,
				"the comma in '%s' may mark thousands or a fraction; write "
				"%.*s%s or %.*s.%s",
				text, before, text, next, before, text, next);
		if (may_be_fraction)
			return error_set(error, -EINVAL,
					 "'%s' has a decimal comma; write a point, as in %.*s.%s",
					 text, before, text, next);
		if (may_be_thousands)
			return error_set(error, -EINVAL,
					 "'%s' has a thousands separator; write the digits alone",
					 text);
	}
	return 0;
}

/* Reads digits with an optional fraction, whatever the locale. Returns the rest, or NULL. */
static const char *read_decimal(const char *text, long double *value)
{
	size_t whole = strspn(text, DIGITS);
	size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
	long double place = 1;

	if (!whole && !fraction)
		return NULL;
	for (*value = 0; whole; whole--)
		*value = *value * 10 + (*text++ - '0');
	for (text += *text == '.'; fraction; fraction--)
		*value += (*text++ - '0') * (place /= 10);
	return text + strspn(text, " \t");
}

/* Adds the number and unit at *AT in TEXT. *LAST is the unit before, which must be larger. */
static int add_duration_part(const char *text, const char **at, const struct quantity_unit **last,
			     long double *ns, struct error *error)
{
	long double value;
	const char *word = read_decimal(*at, &value);

	if (!word || (*word && strchr(".:", *word)))
		return error_set(error, -EINVAL,
				 "'%s' is not a duration; write one such as 500us, 1.5ms or 1m30s",
				 text);
	if (!*word && *last)
		return error_set(error, -EINVAL, "'%s' needs a unit after its last number", text);
	if (!*word && value != 0)
		return error_set(error, -EINVAL, "'%s' needs a unit, for example %sms or %ss", text,
				 text, text);

	const size_t length = strcspn(word, DIGITS " \t");
	const struct quantity_unit *unit = *word ? find_unit(time_units, word, length) : time_units;

	if (!unit)
		return error_set(error, -EINVAL,
				 "'%s' has an unknown unit, '%.*s'; use ns, us, ms, s, min, h or d",
				 text, (int)length, word);
	if (*last && unit <= *last)
		return error_set(error, -EINVAL,
				 "'%s' must give each unit once, from the largest, as in 1m30s",
				 text);
	*ns += value * unit->size;
	*last = unit;
	*at = word + length + strspn(word + length, " \t");
	return 0;
}

int parse_duration(const char *text, uint64_t *ns, struct error *error)
{
	const struct quantity_unit *last = NULL;
	const char *at = text;
	long double sum = 0;
	int err = check_digits(text, false, error);

	while (!err && (*at || !last))
		err = add_duration_part(text, &at, &last, &sum, error);
	if (err)
		return err;
	if (sum > MAX_DAYS * NS_PER_DAY)
		return error_set(error, -EINVAL, "'%s' is over the limit of %d days", text,
				 MAX_DAYS);
	if (sum > 0 && sum < 0.5)
		return error_set(error, -EINVAL, "'%s' is less than 1ns", text);
	*ns = (uint64_t)(sum + 0.5L);
	return 0;
}

char *spell_duration(uint64_t ns)
{
	const struct quantity_unit *unit = time_units;

	if (!ns)
		return xstrdup("0");
	while (unit->size > 1 && ns % unit->size)
		unit++;
	return xasprintf("%" PRIu64 "%.*s", ns / unit->size, (int)strcspn(unit->names, " "),
			 unit->names);
}

int parse_flag(const char *text, bool *is_yes, struct error *error)
{
	static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(text, words[i])) {
			*is_yes = i % 2;
			return 0;
		}
	}
	return error_set(error, -EINVAL, "'%s' is not yes or no", text);
}

int parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count, struct error *error)
{
	if (!*text || text[strspn(text, DIGITS)])
		return check_digits(text, true, error)
			       ?: error_set(error, -EINVAL, "'%s' is not a whole number", text);
	errno = 0;
	*count = strtoull(text, NULL, 10);
	if (errno || *count < min || *count > max)
		return error_set(error, -EINVAL, "%s is not from %" PRIu64 " to %" PRIu64, text,
				 min, max);
	return 0;
}

int parse_size(const char *text, uint64_t *bytes, struct error *error)
{
	long double value = 0;
	const char *word = read_decimal(text, &value);
	const struct quantity_unit *unit =
		word && !strchr(word, ' ') ? find_unit(size_units, word, strlen(word)) : NULL;

	if (!unit)
		return check_digits(text, false, error)
			       ?: error_set(
					  error, -EINVAL,
					  "'%s' is not a size with a unit, such as 500MiB or 1GiB",
					  text);
	if (value * unit->size >= MAX_BYTES)
		return error_set(error, -EINVAL, "'%s' is over the limit of 1 EiB", text);
	*bytes = (uint64_t)(value * unit->size);
	return 0;
}

int parse_percent(const char *text, double *percent, struct error *error)
{
	const bool is_none = !strcasecmp(text, "none");
	long double value = 0;
	const char *rest = is_none ? "" : read_decimal(text, &value);

	if (!rest || rest[*rest == '%'] || value > 100)
		return check_digits(text, false, error)
			       ?: error_set(error, -EINVAL,
					    "'%s' is not a percentage up to 100; write 2, 0.5%% or "
					    "none",
					    text);
	*percent = (double)value;
	if (!is_none && *percent == 0)
		return error_set(error, -EINVAL,
				 "'%s' would allow nothing; for no limit, write none", text);
	return 0;
}
