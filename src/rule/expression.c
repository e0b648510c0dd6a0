#include "rule/expression.h"

#include <errno.h>
#include <string.h>

#include "rule/parser.h"

#define MAX_DEPTH 32
_Static_assert(MAX_DEPTH == 32, "a message names the limit");

/* The jumps of a part that have no target yet. Comparison N owns bits 2N (true) and 2N + 1. */
struct exits {
	uint64_t when_true;
	uint64_t when_false;
};

_Static_assert(PG_MAX_TERMS <= 32, "two exits for each term must fit in 64 bits");

static const struct comparer {
	const char *text;
	enum pg_compare compare;
	enum pg_compare mirrored;
} comparers[] = {
	{"==", PG_EQUAL, PG_EQUAL},
	{"!=", PG_NOT_EQUAL, PG_NOT_EQUAL},
	{"<=", PG_LESS_EQUAL, PG_GREATER_EQUAL},
	{">=", PG_GREATER_EQUAL, PG_LESS_EQUAL},
	{"<", PG_LESS, PG_GREATER},
	{">", PG_GREATER, PG_LESS},
};

static const struct comparer *accept_comparer(struct parser *parser)
{
	for (size_t i = 0; i < ARRAY_SIZE(comparers); i++)
		if (parser_accept(parser, comparers[i].text))
			return &comparers[i];
	return NULL;
}

static void aim(struct parser *parser, uint64_t exits, size_t target)
{
	vec_for_each(comparison, &parser->condition->comparisons) {
		if (exits & 1)
			comparison->if_true = target;
		if (exits & 2)
			comparison->if_false = target;
		exits >>= 2;
	}
}

static void aim_at_next(struct parser *parser, uint64_t exits)
{
	aim(parser, exits, parser->condition->comparisons.count);
}

static struct exits negated(struct exits exits)
{
	return (struct exits){exits.when_false, exits.when_true};
}

static int emit(struct parser *parser, const struct comparison *comparison, struct exits *exits)
{
	size_t index = parser->condition->comparisons.count;

	if (index == PG_MAX_TERMS) {
		error_set(parser->error, -EINVAL, "a condition is limited to %d comparisons",
			  PG_MAX_TERMS);
		return error_underline(parser->error, parser->text, comparison->value.span);
	}
	vec_push(&parser->condition->comparisons, *comparison);
	*exits = (struct exits){1ULL << (2 * index), 2ULL << (2 * index)};
	return 0;
}

/* The last comparison is "VALUE & MASK", and "== N" or "!= N" may follow: tests each bit of N. */
static int parse_masked_equality(struct parser *parser, struct exits *exits)
{
	const struct comparer *comparer = accept_comparer(parser);
	const char *start = parser->at;
	struct comparison wanted = {};

	if (!comparer)
		return 0;

	size_t last = parser->condition->comparisons.count - 1;
	struct comparison bits = parser->condition->comparisons.items[last];
	int err = parse_number(parser, &wanted);

	if (err)
		return err;
	if (comparer->compare != PG_EQUAL && comparer->compare != PG_NOT_EQUAL)
		return parser_fail_from(parser, start, "masked bits compare only with == and !=");
	if (wanted.number & ~bits.number)
		return parser_fail_from(parser, start, "this number has bits outside the mask");
	parser->condition->comparisons.items[last].number &= ~wanted.number;
	*exits = negated(*exits);
	for (uint64_t rest = wanted.number; rest && !err; rest &= rest - 1) {
		struct exits next = {};

		bits.number = (int64_t)(rest & -rest);
		aim_at_next(parser, exits->when_true);
		err = emit(parser, &bits, &next);
		*exits = (struct exits){next.when_true, next.when_false | exits->when_false};
	}
	if (comparer->compare == PG_NOT_EQUAL)
		*exits = negated(*exits);
	return err;
}

static int parse_mirrored(struct parser *parser, struct comparison *comparison)
{
	int err = parse_literal(parser, comparison);

	if (err)
		return err;

	const struct comparer *comparer = accept_comparer(parser);

	if (!comparer)
		return parser_fail(parser, "expected ==, !=, <, <=, > or >=");
	comparison->compare = comparer->mirrored;
	return parse_value(parser, &comparison->value);
}

/* A value alone is true when it is not 0. */
static int parse_direct(struct parser *parser, struct comparison *comparison)
{
	int err = parse_value(parser, &comparison->value);

	if (err)
		return err;
	if (parser_accept(parser, "&")) {
		comparison->compare = PG_ANY_BIT;
		return parse_number(parser, comparison);
	}

	const struct comparer *comparer = accept_comparer(parser);

	if (!comparer && parser_peek(parser) == '=')
		return parser_fail(parser, "write == to compare");
	comparison->compare = comparer ? comparer->compare : PG_NOT_EQUAL;
	return comparer ? parse_literal(parser, comparison) : 0;
}

static int parse_comparison(struct parser *parser, struct exits *exits)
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
	err = emit(parser, &comparison, exits);
	return err || comparison.compare != PG_ANY_BIT ? err : parse_masked_equality(parser, exits);
}

// NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it
static int parse_any(struct parser *parser, struct exits *exits);

static int parse_group(struct parser *parser, struct exits *exits)
{
	size_t first = parser->condition->comparisons.count;

	if (++parser->depth > MAX_DEPTH)
		return parser_fail(parser, "parentheses are nested too deeply: the limit is 32");

	int err = parse_any(parser, exits);

	parser->depth--;
	if (err)
		return err;
	if (!parser_accept(parser, ")"))
		return parser_fail(parser, "expected &&, || or ')'");
	if (parser->condition->comparisons.count == first + 1 &&
	    parser->condition->comparisons.items[first].compare == PG_ANY_BIT &&
	    exits->when_true < exits->when_false)
		return parse_masked_equality(parser, exits);
	return 0;
}

static int parse_factor(struct parser *parser, struct exits *exits)
{
	bool negate = false;

	while (parser_accept(parser, "!"))
		negate = !negate;

	int err = parser_accept(parser, "(") ? parse_group(parser, exits)
					     : parse_comparison(parser, exits);

	if (negate)
		*exits = negated(*exits);
	return err;
}

static int parse_all(struct parser *parser, struct exits *exits)
{
	int err = parse_factor(parser, exits);

	while (!err && parser_accept(parser, "&&")) {
		uint64_t failures = exits->when_false;

		aim_at_next(parser, exits->when_true);
		err = parse_factor(parser, exits);
		exits->when_false |= failures;
	}
	return err;
}

static int parse_any(struct parser *parser, struct exits *exits)
{
	int err = parse_all(parser, exits);

	while (!err && parser_accept(parser, "||")) {
		uint64_t successes = exits->when_true;

		aim_at_next(parser, exits->when_false);
		err = parse_all(parser, exits);
		exits->when_true |= successes;
	}
	return err;
}
// NOLINTEND(misc-no-recursion)

int condition_parse(const char *text, struct condition **condition, struct error *error)
{
	if (strlen(text) > MAX_EXPRESSION_LENGTH)
		return error_set(error, -EINVAL, "a condition is limited to %d bytes",
				 MAX_EXPRESSION_LENGTH);

	struct parser parser = {text, text, error,
				.condition = xcalloc(1, sizeof(struct condition))};
	struct exits exits = {};
	int err = parse_any(&parser, &exits);

	if (!err && parser_peek(&parser))
		err = parser_fail(&parser, "expected &&, || or the end of the condition");
	if (err) {
		condition_free(parser.condition);
		return err;
	}
	aim(&parser, exits.when_true, PG_ACCEPT);
	aim(&parser, exits.when_false, PG_REJECT);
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
	struct parser parser = {.text = text, .at = text, .error = error};

	*expression = (struct expression){};

	int err = parse_value(&parser, expression);

	return err || !parser_peek(&parser)
		       ? err
		       : parser_fail(&parser, "a label is one value, as in str(arg0)");
}
