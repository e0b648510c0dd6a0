#include "rule/value.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

#include "base/memory.h"

/* Languages and editors pair the curly marks in every way, so any of a kind closes any other. */
static const struct quote {
	const char *mark;
	enum quote_kind {
		QUOTE_DOUBLE,
		QUOTE_SINGLE,
		QUOTE_CURLY_DOUBLE,
		QUOTE_CURLY_SINGLE,
	} kind;
} quotes[] = {
	{"\"", QUOTE_DOUBLE},	   {"'", QUOTE_SINGLE},	      {"“", QUOTE_CURLY_DOUBLE},
	{"”", QUOTE_CURLY_DOUBLE}, {"„", QUOTE_CURLY_DOUBLE}, {"«", QUOTE_CURLY_DOUBLE},
	{"»", QUOTE_CURLY_DOUBLE}, {"‘", QUOTE_CURLY_SINGLE}, {"’", QUOTE_CURLY_SINGLE},
	{"‚", QUOTE_CURLY_SINGLE},
};

static const struct quote *quote_at(const char *text)
{
	for (const struct quote *quote = quotes; quote < quotes + ARRAY_SIZE(quotes); quote++)
		if (!strncmp(text, quote->mark, strlen(quote->mark)))
			return quote;
	return NULL;
}

size_t quote_size(const char *text)
{
	const struct quote *quote = quote_at(text);

	return quote ? strlen(quote->mark) : 0;
}

size_t closing_quote_size(const char *opening, const char *at)
{
	const struct quote *first = quote_at(opening);
	const struct quote *second = quote_at(at);

	return first && second && first->kind == second->kind ? strlen(second->mark) : 0;
}

/* A stray byte is a character of its own. */
static size_t character_size(const char *text)
{
	const int size = u8_strmblen((const uint8_t *)text);

	return size > 0 ? size : 1;
}

static bool opens_quotation(const char *text, const char *at)
{
	const struct quote *quote = quote_at(at);

	if (!quote)
		return false;
	return quote->kind == QUOTE_DOUBLE || quote->kind == QUOTE_CURLY_DOUBLE || at == text ||
	       strchr(" \t=:", at[-1]) || !at[strlen(quote->mark)];
}

const char *skip_character_or_quotation(const char *text, const char *at)
{
	const char *opening = at;

	if (!opens_quotation(text, at))
		return at + character_size(at);
	for (at += quote_size(opening); *at; at += *at == '\\' && at[1] ? 2 : 1)
		if (closing_quote_size(opening, at))
			return at + quote_size(at);
	return NULL;
}

/* Some scripts have spaces and joiners of their own, which a file's name may hold. */
static bool is_within_name(ucs4_t before, const char *after)
{
	return before > 0x7f && uc_is_property_alphabetic(before) && *after &&
	       !isspace((unsigned char)*after) && !strchr("#;", *after);
}

char *copy_with_plain_spaces(const char *text)
{
	char *copy = xmalloc(strlen(text) + 1);
	char *out = copy;
	ucs4_t code = 0;

	for (const char *at = text, *next; *at; at = next) {
		const ucs4_t before = code;

		u8_strmbtouc(&code, (const uint8_t *)at);
		next = skip_character_or_quotation(text, at) ?: strchr(at, '\0');

		const bool is_kept = code <= 0x7f || is_within_name(before, next);

		if (!is_kept && uc_is_property_white_space(code))
			*out++ = ' ';
		else if (is_kept || !uc_is_general_category(code, UC_FORMAT))
			out = mempcpy(out, at, next - at);
	}
	*out = '\0';
	return copy;
}

char *copy_trimmed(const char *text, size_t length)
{
	for (; length && isspace((unsigned char)*text); length--)
		text++;
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	return xstrndup(text, length);
}

/* NULL unless TEXT starts and ends with a pair of marks. Editors pad curly ones, as in « a ». */
static char *copy_unquoted(const char *text)
{
	const char *inside = text + quote_size(text);

	for (const char *at = inside; inside > text && *at; at++)
		if (closing_quote_size(text, at) && !at[quote_size(at)])
			return strchr("\"'", *text) ? xstrndup(inside, at - inside)
						    : copy_trimmed(inside, at - inside);
	return NULL;
}

int value_read(const char *typed, char **value, struct error *error)
{
	auto_free char *plain = copy_with_plain_spaces(typed);
	auto_free char *text = copy_trimmed(plain, strlen(plain));

	*value = copy_unquoted(text);
	if (*value)
		return 0;
	for (const char *at = text, *next; *at; at = next) {
		next = skip_character_or_quotation(text, at);
		if (!next)
			return error_set(
				error, -EINVAL,
				"the quote %.*s has no partner; add one or drop it, in: %s",
				(int)quote_size(at), at, text);
	}
	*value = take(text);
	return 0;
}

int value_check_path(const char *path, struct error *error)
{
	if (*path == '~' || *path == '$' || strstr(path, "${"))
		return error_set(error, -EINVAL,
				 "'%s' would be taken literally; write the full path, from /",
				 path);
	return 0;
}
