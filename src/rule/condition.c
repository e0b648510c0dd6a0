#include "rule/condition.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "rule/automaton.h"
#include "rule/value.h"

#define MAX_DEPTH 32
_Static_assert(MAX_DEPTH == 32, "a message names the limit");

struct condition_parser {
	struct expression_reader reader;
	unsigned int depth;
	struct condition *condition;
};

static int parse_text(struct condition_parser *parser, struct predicate *predicate)
{
	const bool is_pattern = predicate->compare == PG_MATCHES;
	const char *start = parser->reader.at;
	auto_with(automaton_free) struct automaton automaton = {0};
	auto_free char *text = NULL;
	const int err = reader_quotation(&parser->reader, is_pattern, &text);

	if (err)
		return err;
	_Static_assert(PG_TEXT_SIZE == 64, "the message names the limit");
	_Static_assert(PG_TEXT_SIZE <= PG_PATTERN_BITS, "a condition's pattern is one block");
	if (strlen(text) >= PG_TEXT_SIZE)
		return reader_fail_from(&parser->reader, start, "text is limited to 63 bytes");
	predicate->is_text = true;
	snprintf(predicate->text, sizeof(predicate->text), "%s", text);

	const char *problem = is_pattern ? automaton_add(&automaton, text, false) : NULL;

	return problem ? reader_fail_from(&parser->reader, start, problem) : 0;
}

static int parse_number(struct condition_parser *parser, struct predicate *predicate)
{
	return reader_number(&parser->reader, &predicate->number, &predicate->is_negative);
}

static int parse_literal(struct condition_parser *parser, struct predicate *predicate)
{
	reader_peek(&parser->reader);
	if (quote_size(parser->reader.at))
		return parse_text(parser, predicate);
	if (predicate->compare == PG_MATCHES)
		return reader_fail(&parser->reader,
				   "put the pattern in quotes, as in comm ~ \"worker-*\"");
	return parse_number(parser, predicate);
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

static const struct relation *accept_relation(struct condition_parser *parser)
{
	for (size_t i = 0; i < ARRAY_SIZE(relations); i++)
		if (reader_accept(&parser->reader, relations[i].text))
			return &relations[i];
	return NULL;
}

static void aim(struct condition_parser *parser, uint64_t jumps, size_t target)
{
	vec_for_each(predicate, &parser->condition->predicates) {
		if (jumps & 1)
			predicate->if_true = target;
		if (jumps & 2)
			predicate->if_false = target;
		jumps >>= 2;
	}
}

static void aim_at_next(struct condition_parser *parser, uint64_t jumps)
{
	aim(parser, jumps, parser->condition->predicates.count);
}

static struct open_jumps negated(struct open_jumps jumps)
{
	return (struct open_jumps){jumps.when_false, jumps.when_true};
}

static int emit(struct condition_parser *parser, const struct predicate *predicate,
		struct open_jumps *jumps)
{
	size_t index = parser->condition->predicates.count;

	if (index == PG_MAX_TERMS) {
		error_set(parser->reader.error, -EINVAL, "a condition is limited to %d comparisons",
			  PG_MAX_TERMS);
		return error_underline(parser->reader.error, parser->reader.text,
				       predicate->value.span);
	}
	vec_push(&parser->condition->predicates, *predicate);
	*jumps = (struct open_jumps){1ULL << (2 * index), 2ULL << (2 * index)};
	return 0;
}

/* The last comparison is "VALUE & MASK", and "== N" or "!= N" may follow: tests each bit of N. */
static int parse_masked_equality(struct condition_parser *parser, struct open_jumps *jumps)
{
	const struct relation *relation = accept_relation(parser);
	const char *start = parser->reader.at;
	struct predicate wanted = {};

	if (!relation)
		return 0;

	size_t last = parser->condition->predicates.count - 1;
	struct predicate bits = parser->condition->predicates.items[last];
	int err = parse_number(parser, &wanted);

	if (err)
		return err;
	if (relation->compare != PG_EQUAL && relation->compare != PG_NOT_EQUAL)
		return reader_fail_from(&parser->reader, start,
					"masked bits compare only with == and !=");
	if (wanted.number & ~bits.number)
		return reader_fail_from(&parser->reader, start,
					"this number has bits outside the mask");
	parser->condition->predicates.items[last].number &= ~wanted.number;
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

static int parse_mirrored(struct condition_parser *parser, struct predicate *predicate)
{
	int err = parse_literal(parser, predicate);

	if (err)
		return err;

	const struct relation *relation = accept_relation(parser);

	if (!relation && starts_with(parser->reader.at, "~", "!~"))
		return reader_fail(&parser->reader,
				   "the pattern comes last, as in comm ~ \"worker-*\"");
	if (!relation)
		return reader_fail(&parser->reader, "expected ==, !=, <, <=, > or >=");
	predicate->compare = relation->mirrored;
	return expression_read(&parser->reader, &predicate->value);
}

/* A value alone is true when it is not 0. Sets *IS_NEGATED for !~. */
static int parse_direct(struct condition_parser *parser, struct predicate *predicate,
			bool *is_negated)
{
	int err = expression_read(&parser->reader, &predicate->value);

	if (err)
		return err;
	if (reader_accept(&parser->reader, "&")) {
		predicate->compare = PG_ANY_BIT;
		return parse_number(parser, predicate);
	}
	*is_negated = reader_accept(&parser->reader, "!~");
	if (*is_negated || reader_accept(&parser->reader, "~")) {
		predicate->compare = PG_MATCHES;
		return parse_literal(parser, predicate);
	}

	const struct relation *relation = accept_relation(parser);

	if (!relation && starts_with(parser->reader.at, "=~"))
		return reader_fail(
			&parser->reader,
			"write ~ to match a shell pattern; there are no regular expressions");
	if (!relation && reader_peek(&parser->reader) == '=')
		return reader_fail(&parser->reader, "write == to compare");
	predicate->compare = relation ? relation->compare : PG_NOT_EQUAL;
	return relation ? parse_literal(parser, predicate) : 0;
}

static int parse_comparison(struct condition_parser *parser, struct open_jumps *jumps)
{
	struct predicate predicate = {};
	bool is_negated = false;
	char first = reader_peek(&parser->reader);
	const char *start = parser->reader.at;
	int err = first && strchr("-0123456789\"'", first)
			  ? parse_mirrored(parser, &predicate)
			  : parse_direct(parser, &predicate, &is_negated);

	if (err)
		return err;
	if (predicate.is_text && predicate.compare != PG_EQUAL &&
	    predicate.compare != PG_NOT_EQUAL && predicate.compare != PG_MATCHES)
		return reader_fail_from(
			&parser->reader, start,
			"text compares only with == and !=, or matches with ~ and !~");
	err = emit(parser, &predicate, jumps);
	if (is_negated)
		*jumps = negated(*jumps);
	return err || predicate.compare != PG_ANY_BIT ? err : parse_masked_equality(parser, jumps);
}

// NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it
static int parse_any(struct condition_parser *parser, struct open_jumps *jumps);

static int parse_group(struct condition_parser *parser, struct open_jumps *jumps)
{
	size_t first = parser->condition->predicates.count;

	if (++parser->depth > MAX_DEPTH)
		return reader_fail(&parser->reader,
				   "parentheses are nested too deeply: the limit is 32");

	int err = parse_any(parser, jumps);

	parser->depth--;
	if (err)
		return err;
	if (!reader_accept(&parser->reader, ")"))
		return reader_fail(&parser->reader, "expected &&, || or ')'");
	if (parser->condition->predicates.count == first + 1 &&
	    parser->condition->predicates.items[first].compare == PG_ANY_BIT &&
	    jumps->when_true < jumps->when_false)
		return parse_masked_equality(parser, jumps);
	return 0;
}

static int parse_factor(struct condition_parser *parser, struct open_jumps *jumps)
{
	bool negate = false;

	while (reader_accept(&parser->reader, "!"))
		negate = !negate;

	int err = !expression_is_next_in_parentheses(&parser->reader) &&
				  reader_accept(&parser->reader, "(")
			  ? parse_group(parser, jumps)
			  : parse_comparison(parser, jumps);

	if (negate)
		*jumps = negated(*jumps);
	return err;
}

static int parse_all(struct condition_parser *parser, struct open_jumps *jumps)
{
	int err = parse_factor(parser, jumps);

	while (!err && reader_accept(&parser->reader, "&&")) {
		uint64_t failures = jumps->when_false;

		aim_at_next(parser, jumps->when_true);
		err = parse_factor(parser, jumps);
		jumps->when_false |= failures;
	}
	return err;
}

static int parse_any(struct condition_parser *parser, struct open_jumps *jumps)
{
	int err = parse_all(parser, jumps);

	while (!err && reader_accept(&parser->reader, "||")) {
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

	struct condition_parser parser = {{text, text, error},
					  .condition = xcalloc(1, sizeof(struct condition))};
	struct open_jumps jumps = {};
	int err = parse_any(&parser, &jumps);

	if (!err && reader_peek(&parser.reader))
		err = reader_fail(&parser.reader, "expected &&, || or the end of the condition");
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
	vec_free(&condition->predicates);
	free(condition->text);
	free(condition);
}
