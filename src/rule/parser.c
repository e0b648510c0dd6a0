#include "rule/parser.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "rule/value.h"

#define UNDERLINE_CONTEXT 60

static int width_of(const char *text, size_t size)
{
	auto_free char *part = xstrndup(text, size);

	return (int)text_width(part);
}

int error_underline(struct error *error, const char *text, struct span span)
{
	static const char marks[] = "^~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~";
	size_t before = MIN(span.start, UNDERLINE_CONTEXT);
	const char *shown = text + span.start - before;
	size_t used = strlen(error->text);

	snprintf(error->text + used, sizeof(error->text) - used, "\n    %.*s\n    %*s%.*s",
		 2 * UNDERLINE_CONTEXT, shown, width_of(shown, before), "",
		 MAX(width_of(text + span.start, span.length), 1), marks);
	return -EINVAL;
}

int parser_fail_from(struct parser *parser, const char *start, const char *message)
{
	error_set(parser->error, -EINVAL, "%s", message);
	return error_underline(parser->error, parser->text,
			       (struct span){start - parser->text, parser->at - start});
}

char parser_peek(struct parser *parser)
{
	while (isspace((unsigned char)*parser->at))
		parser->at++;
	return *parser->at;
}

/* Blames the next word. */
int parser_fail(struct parser *parser, const char *message)
{
	parser_peek(parser);

	const char *start = parser->at;

	parser->at += strcspn(start, " \t");
	return parser_fail_from(parser, start, message);
}

bool parser_accept(struct parser *parser, const char *token)
{
	parser_peek(parser);
	if (strncmp(parser->at, token, strlen(token)) != 0 ||
	    (!strcmp(token, "&") && parser->at[1] == '&'))
		return false;
	parser->at += strlen(token);
	return true;
}

static void skip_word(struct parser *parser)
{
	while (isalnum((unsigned char)*parser->at) || *parser->at == '_')
		parser->at++;
}

static int parse_name(struct parser *parser, struct expression *value)
{
	/* bpftrace's spellings of a field. */
	if (!parser_accept(parser, "args->"))
		parser_accept(parser, "args.");
	if (!isalpha((unsigned char)parser_peek(parser)) && *parser->at != '_')
		return parser_fail(parser, "expected a field, argN, retval, comm or str(...)");

	const char *start = parser->at;

	skip_word(parser);
	value->span = (struct span){start - parser->text, parser->at - start};
	if (value->span.length >= sizeof(value->name))
		return parser_fail_from(parser, start, "this name is too long for a field");
	snprintf(value->name, sizeof(value->name), "%.*s", (int)value->span.length, start);
	return 0;
}

int parse_value(struct parser *parser, struct expression *value)
{
	int err = parse_name(parser, value);

	if (err || parser_peek(parser) != '(')
		return err;
	if (strcmp(value->name, "str") != 0)
		return parser_fail_from(parser, parser->text + value->span.start,
					"the only function is str()");
	parser->at++;
	value->as_text = true;
	err = parse_name(parser, value);
	return err || parser_accept(parser, ")") ? err : parser_fail(parser, "expected ')'");
}

static int parse_text(struct parser *parser, struct comparison *comparison)
{
	const char *start = parser->at;
	size_t length = 0;

	for (parser->at += quote_size(start); !closing_quote_size(start, parser->at); length++) {
		if (!*parser->at)
			return parser_fail_from(parser, start, "this text has no closing quote");

		char c = *parser->at++;

		if (c == '\\') {
			c = *parser->at;
			if (!c || !strchr("nt\\\"'", c))
				return parser_fail_from(
					parser, parser->at - 1,
					"the escapes are \\n, \\t, \\\\, \\\" and \\'");
			parser->at++;
			c = (char)(c == 'n' ? '\n' : c == 't' ? '\t' : c);
		}
		if (length < PG_TEXT_SIZE - 1)
			comparison->text[length] = c;
	}
	parser->at += quote_size(parser->at);
	comparison->is_text = true;
	_Static_assert(PG_TEXT_SIZE == 64, "the message names the limit");
	return length < PG_TEXT_SIZE
		       ? 0
		       : parser_fail_from(parser, start, "text is limited to 63 bytes");
}

int parse_number(struct parser *parser, struct comparison *comparison)
{
	parser_peek(parser);

	const char *start = parser->at;
	bool has_minus = *start == '-';
	char *end;

	if (!isdigit((unsigned char)start[has_minus]))
		return parser_fail(parser, "expected a number or \"quoted text\"");
	errno = 0;

	uint64_t magnitude = strtoull(start + has_minus, &end, 0);

	parser->at = end;
	skip_word(parser);
	if (parser->at != end || *end == '.' || (*end == ',' && isdigit((unsigned char)end[1])))
		return parser_fail_from(parser, start,
					"expected a whole number, such as 4096, -1 or 0x1f");
	if (errno || (has_minus && magnitude > 1ULL << 63))
		return parser_fail_from(parser, start, "this number does not fit in 64 bits");
	comparison->number = (int64_t)(has_minus ? -magnitude : magnitude);
	comparison->is_negative = has_minus && magnitude;
	return 0;
}

int parse_literal(struct parser *parser, struct comparison *comparison)
{
	parser_peek(parser);
	return quote_size(parser->at) ? parse_text(parser, comparison)
				      : parse_number(parser, comparison);
}
