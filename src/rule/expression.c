#include "rule/expression.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "rule/value.h"

#define MAX_NESTING 16
#define ADDRESS_SIZE 8

/* clang-format off */
static const struct {
	const char *names; /* each between commas */
	struct number_type type;
} types[] = {
	{",u8,uint8,uint8_t,unsigned char,bool,", {1, false}},
	{",s8,i8,int8,int8_t,char,signed char,", {1, true}},
	{",u16,uint16,uint16_t,unsigned short,", {2, false}},
	{",s16,i16,int16,int16_t,short,", {2, true}},
	{",u32,uint32,uint32_t,unsigned,unsigned int,", {4, false}},
	{",s32,i32,int32,int32_t,int,", {4, true}},
	{",u64,uint64,uint64_t,unsigned long,unsigned long long,size_t,void,", {8, false}},
	{",s64,i64,int64,int64_t,long,long long,ssize_t,", {8, true}},
};
/* clang-format on */

struct cast {
	struct number_type type; /* of size 0 if its name is unknown */
	unsigned int stars;
	const char *end;
};

static bool is_name_start(char c)
{
	return isalpha((unsigned char)c) || c == '_';
}

/* Whether (WORDS) or (WORDS *) comes next, and could only be a cast. Takes nothing. */
static bool sees_cast(struct expression_reader reader, struct cast *cast)
{
	auto_free char *key = xstrdup(",");

	*cast = (struct cast){0};
	if (!reader_accept(&reader, "(") || !is_name_start(reader_peek(&reader)))
		return false;
	reader_accept(&reader, "const ");
	while (is_name_start(reader_peek(&reader))) {
		auto_free char *before = key;
		const char *word = reader.at;

		reader_skip_word(&reader);
		key = xasprintf("%s%s%.*s", before, before[1] ? " " : "", (int)(reader.at - word),
				word);
	}
	while (reader_accept(&reader, "*"))
		cast->stars++;
	if (!reader_accept(&reader, ")"))
		return false;
	cast->end = reader.at;

	auto_free char *name = xasprintf("%s,", key);

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (strstr(types[i].names, name))
			cast->type = types[i].type;

	const char next = reader_peek(&reader);

	return cast->stars || is_name_start(next) || (next && strchr("(*@", next));
}

bool expression_is_next_in_parentheses(const struct expression_reader *reader)
{
	struct expression_reader inside = *reader;

	if (sees_cast(*reader, &(struct cast){0}))
		return true;
	if (!reader_accept(&inside, "("))
		return false;

	/* As in (*arg0) > 1. A value alone is a condition too, so only what follows tells. */
	inside = *reader;
	inside.error = &(struct error){};
	return !expression_read(&inside, &(struct expression){0}) && reader_peek(&inside) &&
	       !starts_with(inside.at, "&&", "||", ")");
}

static int read_cast(struct expression_reader *reader, const struct cast *cast)
{
	const char *start = reader->at;

	reader->at = cast->end;
	if (cast->type.size || cast->stars > 1)
		return 0;
	return reader_fail_from(
		reader, start,
		"the types are u8, u16, u32 and u64, and s8 to s64 with a sign; a "
		"member of a struct is read by its offset, as in *(u32 *)(arg0 + 16)");
}

static int keep_name(struct expression_reader *reader, const char *start, const char *name,
		     struct expression *value)
{
	if (!*name || strlen(name) >= sizeof(value->name))
		return reader_fail_from(reader, start, "a name has 1 to 511 bytes");
	snprintf(value->name, sizeof(value->name), "%s", name);
	return 0;
}

/* Go, C++ and Rust have dots and colons in theirs. */
static int read_name(struct expression_reader *reader, struct expression *value)
{
	auto_free char *name = NULL;

	value->is_variable = reader_accept(reader, "@");
	/* bpftrace's spellings of a field. */
	if (!value->is_variable && !reader_accept(reader, "args->"))
		reader_accept(reader, "args.");
	reader_peek(reader);

	const char *start = reader->at;

	if (value->is_variable && quote_size(start))
		return reader_quotation(reader, false, &name)
			       ?: keep_name(reader, start, name, value);
	if (!is_name_start(*start))
		return reader_fail(reader, "expected a field, argN, retval, comm, a variable, "
					   "*ADDRESS or str(...)");
	do
		reader_skip_word(reader);
	while (starts_with(reader->at, ".", "::") &&
	       (reader_accept(reader, ".") || reader_accept(reader, "::")));
	name = xstrndup(start, reader->at - start);
	reader_peek(reader);
	if (starts_with(reader->at, "->", "["))
		return reader_fail(reader, "a member or an element is read by its offset in bytes, "
					   "as in *(u32 *)(arg0 + 16)");
	if (*reader->at == '(')
		return reader_fail_from(reader, start,
					strcmp(name, "str") != 0
						? "the only function is str()"
						: "str() gives text, so it must be the outermost");
	return keep_name(reader, start, name, value);
}

/* What has been read since START is about to be used as an address. */
static int check_address(struct expression_reader *reader, const char *start,
			 struct expression *value)
{
	if (value->type.size && value->type.size != ADDRESS_SIZE)
		return reader_fail_from(reader, start,
					"this is too narrow for an address; read it as u64");
	return 0;
}

static int read_offsets(struct expression_reader *reader, struct expression *value)
{
	while (reader_peek(reader) == '+' || *reader->at == '-') {
		const bool subtracts = *reader->at++ == '-';
		uint64_t offset = value->offsets[value->load_count];
		int64_t number;

		if (!isdigit((unsigned char)reader_peek(reader)))
			return reader_fail(reader,
					   "an offset is a number of bytes, as in arg0 + 16");

		const int err = reader_number(reader, &number, &(bool){0});

		if (err)
			return err;
		offset += subtracts ? -(uint64_t)number : (uint64_t)number;
		value->offsets[value->load_count] = (int64_t)offset;
	}
	return 0;
}

// NOLINTBEGIN(misc-no-recursion): MAX_NESTING bounds it
static int read_operand(struct expression_reader *reader, struct expression *value, int depth);

/* Up to and with the closing parenthesis. */
static int read_sum(struct expression_reader *reader, struct expression *value, int depth)
{
	reader_peek(reader);

	const char *start = reader->at;
	struct cast cast;
	const bool is_typed = sees_cast(*reader, &cast) && cast.stars;
	int err = is_typed ? read_cast(reader, &cast) : 0;

	err = err ?: read_operand(reader, value, depth);
	if (err)
		return err;
	if (reader_peek(reader) == '+' || *reader->at == '-')
		err = check_address(reader, start, value) ?: read_offsets(reader, value);
	if (!err && is_typed && (cast.stars > 1 || cast.type.size > 1))
		return reader_fail_from(reader, start,
					"offsets count bytes, so the type goes before the "
					"parenthesis, as in *(u32 *)(arg0 + 16)");
	return err || reader_accept(reader, ")") ? err : reader_fail(reader, "expected ')'");
}

/* After its star. */
static int read_load(struct expression_reader *reader, struct expression *value, int depth)
{
	struct cast cast = {{ADDRESS_SIZE, true}, .stars = 1};
	struct cast typed;
	const char *start = reader->at;
	int err = 0;

	if (sees_cast(*reader, &typed)) {
		err = read_cast(reader, &typed);
		cast = typed;
	}
	if (!err && !cast.stars)
		return reader_fail_from(reader, start,
					"what is read has a pointer's type, as in *(u32 *)arg0");
	reader_peek(reader);
	start = reader->at;
	err = err ?: read_operand(reader, value, depth) ?: check_address(reader, start, value);
	if (err)
		return err;
	_Static_assert(MAX_TYPED_LOADS == 4, "the message names the limit");
	if (value->load_count == MAX_TYPED_LOADS)
		return reader_fail_from(reader, start, "a value is limited to 4 pointers");
	value->load_count++;
	value->type = cast.stars > 1 ? (struct number_type){ADDRESS_SIZE, false} : cast.type;
	return 0;
}

static int read_narrowed(struct expression_reader *reader, const struct cast *cast,
			 struct expression *value, int depth)
{
	const char *start = reader->at;
	const int err = read_cast(reader, cast) ?: read_operand(reader, value, depth);

	if (err)
		return err;
	if (cast->stars)
		return reader_fail_from(reader, start,
					"put a * before it to read there, as in *(u32 *)arg0");
	if (!value->type.size || cast->type.size <= value->type.size)
		value->type = cast->type;
	return 0;
}

static int read_operand(struct expression_reader *reader, struct expression *value, int depth)
{
	struct cast cast;

	_Static_assert(MAX_NESTING == 16, "the message names the limit");
	if (++depth > MAX_NESTING)
		return reader_fail(reader, "this value is nested too deeply: the limit is 16");
	if (reader_accept(reader, "*"))
		return read_load(reader, value, depth);
	if (sees_cast(*reader, &cast))
		return read_narrowed(reader, &cast, value, depth);
	if (reader_accept(reader, "("))
		return read_sum(reader, value, depth);
	value->takes_address = reader_accept(reader, "&");
	return read_name(reader, value);
}
// NOLINTEND(misc-no-recursion)

static bool accept_str(struct expression_reader *reader)
{
	struct expression_reader ahead = *reader;

	if (!reader_accept(&ahead, "str") || !reader_accept(&ahead, "("))
		return false;
	*reader = ahead;
	return true;
}

int expression_read(struct expression_reader *reader, struct expression *value)
{
	reader_peek(reader);

	const char *start = reader->at;

	value->as_text = accept_str(reader);

	const int err = value->as_text
				? read_sum(reader, value, 0) ?: check_address(reader, start, value)
				: read_operand(reader, value, 0);

	if (err)
		return err;
	value->span = (struct text_span){start - reader->text, reader->at - start};
	while (isspace((unsigned char)start[value->span.length - 1]))
		value->span.length--;
	if (reader_peek(reader) == '+' || *reader->at == '-')
		return reader_fail(reader, "only an address takes an offset, as in *(arg0 + 16)");
	if (!value->as_text &&
	    (value->offsets[value->load_count] || (value->takes_address && !value->load_count)))
		return reader_fail_from(reader, start,
					"this is an address; read it with * or str(), as in "
					"*(arg0 + 16)");
	return 0;
}

int expression_parse(const char *text, struct expression *expression, struct error *error)
{
	struct expression_reader reader = {text, text, error};

	*expression = (struct expression){};

	const int err = expression_read(&reader, expression);

	if (!err && reader_peek(&reader))
		return reader_fail(&reader, "a label is one value, as in str(arg0)");
	return err;
}

bool expression_reads(const struct expression *expression, const char *name)
{
	return !expression->is_variable && !strcmp(expression->name, name);
}

bool expression_needs_variable(const struct expression *expression)
{
	const char *name = expression->name;
	const bool is_argument =
		starts_with(name, "arg") && name[3] && !name[3 + strspn(name + 3, "0123456789")];

	return expression->is_variable ||
	       !(is_argument || !strcmp(name, "retval") || !strcmp(name, "comm"));
}
