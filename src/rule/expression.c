#include "rule/expression.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "rule/value.h"

#define UNDERLINE_CONTEXT 60
#define MAX_DEPTH 32
_Static_assert(MAX_DEPTH == 32, "a message names the limit");

struct expression_parser {
	const char *text;
	const char *at;
	struct error *error;

	/* For a condition. */
	unsigned int depth;
	struct condition *condition;
};

static int width_of(const char *text, size_t size)
{
	auto_free char *part = xstrndup(text, size);

	return (int)text_width(part);
}

int error_underline(struct error *error, const char *text, struct text_span span)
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

/* Blames what was read since START. */
static int parser_fail_from(struct expression_parser *parser, const char *start,
			    const char *message)
{
	error_set(parser->error, -EINVAL, "%s", message);
	return error_underline(parser->error, parser->text,
			       (struct text_span){start - parser->text, parser->at - start});
}

/* Skips spaces, and returns the next character. */
static char parser_peek(struct expression_parser *parser)
{
	while (isspace((unsigned char)*parser->at))
		parser->at++;
	return *parser->at;
}

/* Blames the next word. */
static int parser_fail(struct expression_parser *parser, const char *message)
{
	parser_peek(parser);

	const char *start = parser->at;

	parser->at += strcspn(start, " \t");
	return parser_fail_from(parser, start, message);
}

static bool parser_accept(struct expression_parser *parser, const char *token)
{
	parser_peek(parser);
	if (strncmp(parser->at, token, strlen(token)) != 0 ||
	    (!strcmp(token, "&") && parser->at[1] == '&'))
		return false;
	parser->at += strlen(token);
	return true;
}

static void skip_word(struct expression_parser *parser)
{
	while (isalnum((unsigned char)*parser->at) || *parser->at == '_')
		parser->at++;
}

static int parse_name(struct expression_parser *parser, struct expression *value)
{
	/* bpftrace's spellings of a field. */
	if (!parser_accept(parser, "args->"))
		parser_accept(parser, "args.");
	if (!isalpha((unsigned char)parser_peek(parser)) && *parser->at != '_')
		return parser_fail(parser, "expected a field, argN, retval, comm or str(...)");

	const char *start = parser->at;

	skip_word(parser);
	value->span = (struct text_span){start - parser->text, parser->at - start};
	if (value->span.length >= sizeof(value->name))
		return parser_fail_from(parser, start, "this name is too long for a field");
	snprintf(value->name, sizeof(value->name), "%.*s", (int)value->span.length, start);
	return 0;
}

static int parse_value(struct expression_parser *parser, struct expression *value)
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

static int parse_text(struct expression_parser *parser, struct comparison *comparison)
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
	if (length >= PG_TEXT_SIZE)
		return parser_fail_from(parser, start, "text is limited to 63 bytes");
	return 0;
}

static int parse_number(struct expression_parser *parser, struct comparison *comparison)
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

static int parse_literal(struct expression_parser *parser, struct comparison *comparison)
{
	parser_peek(parser);
	return quote_size(parser->at) ? parse_text(parser, comparison)
				      : parse_number(parser, comparison);
}

/* The jumps of a part that have no target yet. Comparison N owns bits 2N (true) and 2N + 1. */
struct open_jumps {
	uint64_t when_true;
	uint64_t when_false;
};

_Static_assert(PG_MAX_TERMS <= 32, "two jumps for each term must fit in 64 bits");

static const struct relation {
	const char *text;
	enum pg_compare compare;
	enum pg_compare mirrored;
} relations[] = {
	{"==", PG_EQUAL, PG_EQUAL},
	{"!=", PG_NOT_EQUAL, PG_NOT_EQUAL},
	{"<=", PG_LESS_EQUAL, PG_GREATER_EQUAL},
	{">=", PG_GREATER_EQUAL, PG_LESS_EQUAL},
	{"<", PG_LESS, PG_GREATER},
	{">", PG_GREATER, PG_LESS},
};

static const struct relation *accept_relation(struct expression_parser *parser)
{
	for (size_t i = 0; i < ARRAY_SIZE(relations); i++)
		if (parser_accept(parser, relations[i].text))
			return &relations[i];
	return NULL;
}

static void aim(struct expression_parser *parser, uint64_t jumps, size_t target)
{
	vec_for_each(comparison, &parser->condition->comparisons) {
		if (jumps & 1)
			comparison->if_true = target;
		if (jumps & 2)
			comparison->if_false = target;
		jumps >>= 2;
	}
}

static void aim_at_next(struct expression_parser *parser, uint64_t jumps)
{
	aim(parser, jumps, parser->condition->comparisons.count);
}

static struct open_jumps negated(struct open_jumps jumps)
{
	return (struct open_jumps){jumps.when_false, jumps.when_true};
}

static int emit(struct expression_parser *parser, const struct comparison *comparison,
		struct open_jumps *jumps)
{
	size_t index = parser->condition->comparisons.count;

	if (index == PG_MAX_TERMS) {
		error_set(parser->error, -EINVAL, "a condition is limited to %d comparisons",
			  PG_MAX_TERMS);
		return error_underline(parser->error, parser->text, comparison->value.span);
	}
	vec_push(&parser->condition->comparisons, *comparison);
	*jumps = (struct open_jumps){1ULL << (2 * index), 2ULL << (2 * index)};
	return 0;
}

/* The last comparison is "VALUE & MASK", and "== N" or "!= N" may follow: tests each bit of N. */
static int parse_masked_equality(struct expression_parser *parser, struct open_jumps *jumps)
{
	const struct relation *relation = accept_relation(parser);
	const char *start = parser->at;
	struct comparison wanted = {};

	if (!relation)
		return 0;

	size_t last = parser->condition->comparisons.count - 1;
	struct comparison bits = parser->condition->comparisons.items[last];
	int err = parse_number(parser, &wanted);

	if (err)
		return err;
	if (relation->compare != PG_EQUAL && relation->compare != PG_NOT_EQUAL)
		return parser_fail_from(parser, start, "masked bits compare only with == and !=");
	if (wanted.number & ~bits.number)
		return parser_fail_from(parser, start, "this number has bits outside the mask");
	parser->condition->comparisons.items[last].number &= ~wanted.number;
	*jumps = negated(*jumps);
	for (uint64_t rest = wanted.number; rest && !err; rest &= rest - 1) {
		struct open_jumps next = {};

		bits.number = (int64_t)(rest & -rest);
		aim_at_next(parser, jumps->when_true);
		err = emit(parser, &bits, &next);
		*jumps = (struct open_jumps){next.when_true, next.when_false | jumps->when_false};
	}
	if (relation->compare == PG_NOT_EQUAL)
		*jumps = negated(*jumps);
	return err;
}

static int parse_mirrored(struct expression_parser *parser, struct comparison *comparison)
{
	int err = parse_literal(parser, comparison);

	if (err)
		return err;

	const struct relation *relation = accept_relation(parser);

	if (!relation)
		return parser_fail(parser, "expected ==, !=, <, <=, > or >=");
	comparison->compare = relation->mirrored;
	return parse_value(parser, &comparison->value);
}

/* A value alone is true when it is not 0. */
static int parse_direct(struct expression_parser *parser, struct comparison *comparison)
{
	int err = parse_value(parser, &comparison->value);

	if (err)
		return err;
	if (parser_accept(parser, "&")) {
		comparison->compare = PG_ANY_BIT;
		return parse_number(parser, comparison);
	}

	const struct relation *relation = accept_relation(parser);

	if (!relation && parser_peek(parser) == '=')
		return parser_fail(parser, "write == to compare");
	comparison->compare = relation ? relation->compare : PG_NOT_EQUAL;
	return relation ? parse_literal(parser, comparison) : 0;
}

static int parse_comparison(struct expression_parser *parser, struct open_jumps *jumps)
{
	struct comparison comparison = {};
	char first = parser_peek(parser);
	const char *start = parser->at;
	int err = first && strchr("-0123456789\"'", first) ? parse_mirrored(parser, &comparison)
							   : parse_direct(parser, &comparison);

	if (err)
		return err;
	if (comparison.is_text && comparison.compare != PG_EQUAL &&
	    comparison.compare != PG_NOT_EQUAL)
		return parser_fail_from(parser, start, "text compares only with == and !=");
	err = emit(parser, &comparison, jumps);
	return err || comparison.compare != PG_ANY_BIT ? err : parse_masked_equality(parser, jumps);
}

// NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it
static int parse_any(struct expression_parser *parser, struct open_jumps *jumps);

static int parse_group(struct expression_parser *parser, struct open_jumps *jumps)
{
	size_t first = parser->condition->comparisons.count;

	if (++parser->depth > MAX_DEPTH)
		return parser_fail(parser, "parentheses are nested too deeply: the limit is 32");

	int err = parse_any(parser, jumps);

	parser->depth--;
	if (err)
		return err;
	if (!parser_accept(parser, ")"))
		return parser_fail(parser, "expected &&, || or ')'");
	if (parser->condition->comparisons.count == first + 1 &&
	    parser->condition->comparisons.items[first].compare == PG_ANY_BIT &&
	    jumps->when_true < jumps->when_false)
		return parse_masked_equality(parser, jumps);
	return 0;
}

static int parse_factor(struct expression_parser *parser, struct open_jumps *jumps)
{
	bool negate = false;

	while (parser_accept(parser, "!"))
		negate = !negate;

	int err = parser_accept(parser, "(") ? parse_group(parser, jumps)
					     : parse_comparison(parser, jumps);

	if (negate)
		*jumps = negated(*jumps);
	return err;
}

static int parse_all(struct expression_parser *parser, struct open_jumps *jumps)
{
	int err = parse_factor(parser, jumps);

	while (!err && parser_accept(parser, "&&")) {
		uint64_t failures = jumps->when_false;

		aim_at_next(parser, jumps->when_true);
		err = parse_factor(parser, jumps);
		jumps->when_false |= failures;
	}
	return err;
}

static int parse_any(struct expression_parser *parser, struct open_jumps *jumps)
{
	int err = parse_all(parser, jumps);

	while (!err && parser_accept(parser, "||")) {
		uint64_t successes = jumps->when_true;

		aim_at_next(parser, jumps->when_false);
		err = parse_all(parser, jumps);
		jumps->when_true |= successes;
	}
	return err;
}
// NOLINTEND(misc-no-recursion)

int condition_parse(const char *text, struct condition **condition, struct error *error)
{
	if (strlen(text) > MAX_EXPRESSION_LENGTH)
		return error_set(error, -EINVAL, "a condition is limited to %d bytes",
				 MAX_EXPRESSION_LENGTH);

	struct expression_parser parser = {text, text, error,
					   .condition = xcalloc(1, sizeof(struct condition))};
	struct open_jumps jumps = {};
	int err = parse_any(&parser, &jumps);

	if (!err && parser_peek(&parser))
		err = parser_fail(&parser, "expected &&, || or the end of the condition");
	if (err) {
		condition_free(parser.condition);
		return err;
	}
	aim(&parser, jumps.when_true, PG_ACCEPT);
	aim(&parser, jumps.when_false, PG_REJECT);
	parser.condition->text = xstrdup(text);
	*condition = parser.condition;
	return 0;
}

void condition_free(struct condition *condition)
{
	if (!condition)
		return;
	vec_free(&condition->comparisons);
	free(condition->text);
	free(condition);
}

int expression_parse(const char *text, struct expression *expression, struct error *error)
{
	struct expression_parser parser = {.text = text, .at = text, .error = error};

	*expression = (struct expression){};

	int err = parse_value(&parser, expression);

	if (!err && parser_peek(&parser))
		return parser_fail(&parser, "a label is one value, as in str(arg0)");
	return err;
}
