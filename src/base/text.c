#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <unictype.h>
#include <unistr.h>
#include <uniwidth.h>

#define BYTE_ORDER_MARK 0xfeff

struct utf8_character {
	ucs4_t code;
	size_t size;
	bool is_stray; /* a byte that is not UTF-8 */
};

static struct utf8_character decode(const char *text)
{
	ucs4_t code = 0;
	const int size = u8_strmbtouc(&code, (const uint8_t *)text);

	return (struct utf8_character){code, size > 0 ? size : 1, size < 0};
}

static bool is_control(ucs4_t code)
{
	return uc_is_cntrl(code) || uc_is_property_bidi_control(code) || code == BYTE_ORDER_MARK;
}

static char *escape_byte(char *out, unsigned char byte)
{
	if (byte == '\n' || byte == '\t' || byte == '\r')
		return stpcpy(out, byte == '\n' ? "\\n" : byte == '\t' ? "\\t" : "\\r");
	return out + sprintf(out, "\\x%02x", byte);
}

static char *escape(const char *text, bool controls, const char *also)
{
	char *copy = xmalloc(strlen(text) * 4 + 1);
	char *out = copy;

	while (*text) {
		const struct utf8_character next = decode(text);
		const bool unsafe = next.is_stray || (controls && is_control(next.code)) ||
				    (also && next.size == 1 && strchr(also, *text));

		for (size_t i = 0; i < next.size; i++, text++) {
			if (unsafe)
				out = escape_byte(out, (unsigned char)*text);
			else
				*out++ = *text;
		}
	}
	*out++ = '\0';
	return xrealloc(copy, (size_t)(out - copy), 1);
}

char *text_escape(const char *text, const char *also)
{
	return escape(text, true, also);
}

char *text_utf8(const char *text)
{
	return escape(text, false, NULL);
}

size_t text_width(const char *text)
{
	return u8_strwidth((const uint8_t *)text, "UTF-8");
}

char *text_fit(const char *text, size_t columns)
{
	if (text_width(text) <= columns)
		return xstrdup(text);

	size_t size = 0;
	size_t width = strlen("...");

	while (text[size]) {
		const struct utf8_character next = decode(text + size);

		width += u8_width((const uint8_t *)text + size, next.size, "UTF-8");
		if (width > columns)
			break;
		size += next.size;
	}
	return xasprintf("%.*s...", (int)size, text);
}

char *shell_quote(const char *text)
{
	bool is_plain = *text;

	for (const char *c = text; *c; c++)
		is_plain &= isalnum((unsigned char)*c) || strchr("%+,-./:=@_", *c);
	if (is_plain)
		return xstrdup(text);

	char *quoted = xmalloc(4 * strlen(text) + 3);
	char *end = stpcpy(quoted, "'");

	for (; *text; text++) {
		if (*text == '\'')
			end = stpcpy(end, "'\\'");
		*end++ = *text;
	}
	stpcpy(end, "'");
	return quoted;
}

bool matches_any(const char *const *patterns, const char *name)
{
	for (; *patterns; patterns++)
		if (!fnmatch(*patterns, name, 0))
			return true;
	return false;
}

bool string_list_has(const struct string_list *list, const char *text)
{
	vec_for_each(item, &list->all)
		if (!strcmp(*item, text))
			return true;
	return false;
}

void string_list_free(struct string_list *list)
{
	vec_for_each(text, &list->all)
		free(*text);
	vec_free(&list->all);
}
