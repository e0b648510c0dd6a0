/*
 * The shape of an SQL statement, by PostgreSQL's lexical rules: ? for each literal and parameter,
 * one element for each list, one space for each gap, and no comments. Where the end of a literal is
 * in doubt the shape is cut, since a wrong guess would turn the next literal into text.
 */
#pragma once

#include "shape.h"

/* More than this is not read, so that a huge statement costs no more than a large one. */
#define SQL_READ_LIMIT 8192
/* A name with this many digits was made up by a program, as for a savepoint or a cursor. */
#define SQL_GENERATED_DIGITS 5

enum sql_mode {
	SQL_BETWEEN,
	SQL_WORD,
	SQL_NUMBER,
	/* The next byte says what the last one began. */
	SQL_MINUS,
	SQL_SLASH,
	SQL_DOT,
	SQL_UNICODE, /* U& */
	/* Nothing from here on is copied. */
	SQL_STRING,
	SQL_BACKSLASH,
	SQL_DOUBTFUL_BACKSLASH, /* in Shift JIS or GBK, it could be half of a character */
	SQL_STRING_END,
	SQL_DOLLAR,
	SQL_DOLLAR_STRING,
	SQL_DOLLAR_END,
	SQL_LINE_COMMENT,
	SQL_COMMENT,
};

enum sql_token {
	SQL_START,
	SQL_OPERATOR,
	SQL_OPEN,
	SQL_CLOSE,
	SQL_LITERAL,
	SQL_QUOTED_LITERAL,
	SQL_NAME,
	SQL_IS, /* or NOT: NULL, TRUE and FALSE after these are syntax */
	SQL_IN, /* or ARRAY */
	SQL_VALUES,
};

/* The value in SET needs no quotes. */
enum sql_setting {
	SQL_NO_SETTING,
	SQL_SETTING_NAME,
	SQL_SETTING_VALUE,
};

INLINE __u64 mark_sql_letters(__u64 word)
{
	return mark_range(word | EACH_BYTE(0x20), 'a', 'z') | mark_byte(word, '_') |
	       (word & EACH_BYTE(0x80));
}

INLINE bool is_sql_letter(__u8 byte)
{
	return is_letter(byte) || byte == '_' || byte >= 0x80;
}

INLINE void sql_begin_token(struct sql_lexer *sql, struct shape *shape)
{
	if (sql->list_end)
		shape->size = sql->list_end;
	if (sql->after_space && shape->size)
		SHAPE_ADD(shape, " ");
	sql->after_space = false;
	sql->word_start = shape->size;
}

INLINE void sql_put_literal(struct sql_lexer *sql, struct shape *shape, enum sql_mode mode)
{
	shape->size = sql->word_start;
	SHAPE_ADD(shape, "?");
	sql->token = mode == SQL_STRING ? SQL_QUOTED_LITERAL : SQL_LITERAL;
	sql->mode = mode;
}

INLINE __u32 sql_depth_bit(const struct sql_lexer *sql)
{
	return 1U << (sql->depth & 31);
}

INLINE void sql_end_list(struct sql_lexer *sql)
{
	sql->lists &= ~sql_depth_bit(sql);
	if (sql->list_depth == sql->depth)
		sql->list_end = 0;
}

VERIFIED_ONCE int pg_sql_punctuation(struct sql_lexer *sql, struct shape *shape, __u8 byte)
{
	if (!sql || !shape)
		return 0;

	const __u8 last = sql->token;

	if (byte == ',' && !sql->list_end && sql->lists & sql_depth_bit(sql)) {
		sql->list_end = shape->size;
		sql->list_depth = sql->depth;
	}
	sql_begin_token(sql, shape);
	shape_add(shape, byte, 1);
	sql->mode = SQL_BETWEEN;
	sql->token = SQL_OPERATOR;
	if (byte == '(' || byte == '[') {
		if (last == SQL_VALUES)
			sql->lists |= sql_depth_bit(sql);
		sql->depth++;
		if (last == SQL_IN)
			sql->lists |= sql_depth_bit(sql);
		sql->token = SQL_OPEN;
	} else if (byte == ')' || byte == ']') {
		sql_end_list(sql);
		sql->depth--;
		sql->token = SQL_CLOSE;
	} else if (byte == ';') {
		sql_end_list(sql);
		sql->setting = SQL_NO_SETTING;
		sql->token = SQL_START;
	} else if (byte == '=' && sql->setting) {
		sql->setting = SQL_SETTING_VALUE;
	}
	return 1;
}

/* The word in lower case, if it is short enough to be one of the keywords that matter. */
INLINE __u64 sql_keyword(const struct sql_lexer *sql, const struct shape *shape)
{
	const __u32 size = shape->size - sql->word_start;

	if (size > 6)
		return 0;
	return lower_case(load_word(shape->text + bounded(sql->word_start, SHAPE_SIZE)), size);
}

INLINE bool sql_is_constant(const struct sql_lexer *sql, __u64 word)
{
	return sql->setting == SQL_SETTING_VALUE ||
	       (sql->token != SQL_IS &&
		(word == WORD("null") || word == WORD("true") || word == WORD("false")));
}

/* NEXT follows the word. Returns 1 if it has been taken too. */
VERIFIED_ONCE int pg_sql_judge_word(struct sql_lexer *sql, struct shape *shape, __u8 next)
{
	if (!sql || !shape)
		return 0;

	const __u64 word = sql_keyword(sql, shape);
	const __u8 last = sql->token;

	if (next == '\'' && (word == 'e' || word == 'b' || word == 'x' || word == 'n')) {
		sql->has_escapes = word == 'e';
		sql_put_literal(sql, shape, SQL_STRING);
		return 1;
	}
	if (next == '&' && word == 'u') {
		sql->mode = SQL_UNICODE;
		return 1;
	}
	if (sql_is_constant(sql, word)) {
		sql_put_literal(sql, shape, SQL_BETWEEN);
		return 0;
	}
	if (sql->digits >= SQL_GENERATED_DIGITS) {
		shape->size = sql->digits_start;
		shape_add(shape, WORD("?\""), 1 + sql->is_quoted);
	}
	/* Such as SELECT after "IN (", or RETURNING after the rows. */
	if (last == SQL_OPEN || last == SQL_CLOSE)
		sql_end_list(sql);
	sql->mode = SQL_BETWEEN;
	sql->token = SQL_NAME;
	if (word == WORD("in") || word == WORD("array"))
		sql->token = SQL_IN;
	else if (word == WORD("is") || word == WORD("not"))
		sql->token = SQL_IS;
	else if (word == WORD("values"))
		sql->token = SQL_VALUES;
	else if (word == WORD("set") && last == SQL_START)
		sql->setting = SQL_SETTING_NAME;
	else if (word == WORD("to") && sql->setting)
		sql->setting = SQL_SETTING_VALUE;
	return 0;
}

#define KEYWORD_BIT(word) (1ULL << ((word)*0x9e3779b97f4a7c15ULL >> 58))
#define KEYWORD(text) KEYWORD_BIT(WORD(text))

/* A filter spares most words the call. */
INLINE int sql_end_word(struct sql_lexer *sql, struct shape *shape, __u8 next)
{
	const __u64 keywords = KEYWORD("null") | KEYWORD("true") | KEYWORD("false") |
			       KEYWORD("in") | KEYWORD("array") | KEYWORD("is") | KEYWORD("not") |
			       KEYWORD("values") | KEYWORD("set");

	if ((sql->digits | sql->setting | sql->lists) || next == '\'' || next == '&' ||
	    keywords & KEYWORD_BIT(sql_keyword(sql, shape)))
		return pg_sql_judge_word(sql, shape, next);
	sql->mode = SQL_BETWEEN;
	sql->token = SQL_NAME;
	return 0;
}

/* Each of the next functions takes some of the first COUNT bytes of WORD, and returns how many. */
INLINE int sql_word(struct sql_lexer *sql, struct shape *shape, __u64 word, __u32 count)
{
	const __u32 letters = before_mark(mark_others(mark_sql_letters(word)));

	shape_add(shape, word, at_most(letters, count));
	if (letters >= count || shape->is_cut)
		return at_most(letters, count);

	const __u8 next = word >> 8 * letters;

	if (is_digit(next)) {
		if (!sql->digits)
			sql->digits_start = shape->size;
		sql->digits += sql->digits < SQL_GENERATED_DIGITS;
	}

	const bool is_inside = sql->is_quoted || is_digit(next) || next == '$';

	if (is_inside) {
		shape_add(shape, next, 1);
		if (next != '"' || shape->is_cut)
			return letters + 1;
	}
	return letters + is_inside + sql_end_word(sql, shape, next);
}

INLINE int sql_number(struct sql_lexer *sql, __u64 word, __u32 count)
{
	const __u64 marks =
		mark_sql_letters(word) | mark_range(word, '0', '9') | mark_byte(word, '.');
	const __u32 size = at_most(before_mark(mark_others(marks)), count);
	const __u8 byte = word;

	if (size)
		return size;
	if ((byte == '-' || byte == '+') && (sql->previous | 0x20) == 'e')
		return 1;
	sql->mode = SQL_BETWEEN;
	return 0;
}

INLINE int sql_begin(struct sql_lexer *sql, struct shape *shape, __u8 byte)
{
	if (is_sql_letter(byte) || byte == '"') {
		sql_begin_token(sql, shape);
		shape_add(shape, byte, 1);
		sql->mode = SQL_WORD;
		sql->digits = 0;
		sql->is_quoted = byte == '"';
	} else if (byte == '\'' && sql->token == SQL_QUOTED_LITERAL) {
		/* A string continued on the next line. */
		sql->after_space = false;
		sql->has_escapes = false;
		sql->mode = SQL_STRING;
	} else if (is_digit(byte) || byte == '\'' || byte == '$' || byte == '?') {
		sql_begin_token(sql, shape);
		sql->has_escapes = false;
		sql->tag = 0;
		sql_put_literal(sql, shape,
				byte == '\''  ? SQL_STRING
				: byte == '$' ? SQL_DOLLAR
				: byte == '?' ? SQL_BETWEEN
					      : SQL_NUMBER);
	} else if (byte == '-' || byte == '/' || byte == '.') {
		sql->mode = byte == '-' ? SQL_MINUS : byte == '/' ? SQL_SLASH : SQL_DOT;
	} else {
		pg_sql_punctuation(sql, shape, byte);
	}
	return 1;
}

INLINE bool sql_expects_operand(const struct sql_lexer *sql)
{
	return sql->token <= SQL_OPEN || (sql->token >= SQL_NAME && sql->after_space);
}

INLINE int sql_second_byte(struct sql_lexer *sql, struct shape *shape, __u8 byte)
{
	const __u8 mode = sql->mode;

	sql->mode = SQL_BETWEEN;
	if ((mode == SQL_MINUS && byte == '-') || (mode == SQL_SLASH && byte == '*')) {
		sql->mode = mode == SQL_MINUS ? SQL_LINE_COMMENT : SQL_COMMENT;
		sql->comments = 1;
		sql->after_space = true;
		return 1;
	}
	if (mode == SQL_UNICODE && byte == '\'') {
		sql->has_escapes = false;
		sql_put_literal(sql, shape, SQL_STRING);
		return 1;
	}
	/* A sign or a point is part of its number. */
	if (mode == SQL_MINUS && (is_digit(byte) || byte == '.') && sql_expects_operand(sql))
		return 0;
	if (mode == SQL_DOT && is_digit(byte))
		return 0;
	pg_sql_punctuation(sql, shape,
			   mode == SQL_MINUS   ? '-'
			   : mode == SQL_SLASH ? '/'
			   : mode == SQL_DOT   ? '.'
					       : '&');
	return 0;
}

INLINE int sql_cut(struct shape *shape)
{
	shape->is_cut = true;
	return 0;
}

INLINE int sql_string(struct sql_lexer *sql, struct shape *shape, __u64 word, __u32 count)
{
	const __u32 plain = before_mark(mark_byte(word, '\'') | mark_byte(word, '\\'));
	const __u8 mode = sql->mode;
	const __u8 byte = word;

	if (mode == SQL_STRING) {
		if (plain)
			return at_most(plain, count);
		sql->mode = byte == '\''	    ? SQL_STRING_END
			    : sql->previous >= 0x80 ? SQL_DOUBTFUL_BACKSLASH
						    : SQL_BACKSLASH;
		return 1;
	}
	if (mode == SQL_STRING_END && byte != '\'') {
		sql->mode = SQL_BETWEEN;
		/* Text that touches a quote is likely the rest of a value that was not escaped. */
		return is_sql_letter(byte) || is_digit(byte) ? sql_cut(shape) : 0;
	}
	/* Without the E, standard_conforming_strings decides, and it cannot be seen. */
	if ((mode == SQL_BACKSLASH && byte == '\'' && !sql->has_escapes) ||
	    (mode == SQL_DOUBTFUL_BACKSLASH && !plain))
		return sql_cut(shape);
	sql->mode = SQL_STRING;
	return 1;
}

INLINE int sql_dollar(struct sql_lexer *sql, struct shape *shape, __u64 word, __u32 count)
{
	const __u8 byte = word;
	const bool is_tag = is_sql_letter(byte) || is_digit(byte);

	if (sql->mode == SQL_DOLLAR) {
		if (byte == '$')
			sql->mode = SQL_DOLLAR_STRING;
		else if (is_digit(byte) && !sql->tag)
			sql->mode = SQL_NUMBER;
		else if (is_tag)
			sql->tag = hash_add(sql->tag, byte);
		else
			return sql_cut(shape);
	} else if (byte == '$') {
		const bool closes = sql->mode == SQL_DOLLAR_END && sql->closing_tag == sql->tag;

		sql->mode = closes ? SQL_BETWEEN : SQL_DOLLAR_END;
		sql->closing_tag = 0;
	} else if (sql->mode == SQL_DOLLAR_END && is_tag) {
		sql->closing_tag = hash_add(sql->closing_tag, byte);
	} else {
		sql->mode = SQL_DOLLAR_STRING;
		return at_most(before_mark(mark_byte(word, '$')), count);
	}
	return 1;
}

INLINE int sql_comment(struct sql_lexer *sql, __u64 word, __u32 count)
{
	if (sql->mode == SQL_LINE_COMMENT) {
		const __u32 size = before_mark(mark_byte(word, '\n') | mark_byte(word, '\r'));

		if (!size)
			sql->mode = SQL_BETWEEN;
		return at_most(size, count);
	}

	const __u32 plain = before_mark(mark_byte(word, '*') | mark_byte(word, '/'));
	const __u8 half = sql->half;
	const __u8 byte = word;

	sql->half = 0;
	if (plain)
		return at_most(plain, count);
	if (half == '/' && byte == '*')
		sql->comments++;
	else if (half != '*' || byte != '/')
		sql->half = byte;
	else if (!--sql->comments)
		sql->mode = SQL_BETWEEN;
	return 1;
}

VERIFIED_ONCE int pg_sql_other(struct sql_lexer *sql, struct shape *shape, __u64 word, __u32 count)
{
	if (!sql || !shape)
		return 0;
	if (sql->mode < SQL_STRING)
		return sql_second_byte(sql, shape, word);
	if (sql->mode < SQL_DOLLAR)
		return sql_string(sql, shape, word, count);
	if (sql->mode < SQL_LINE_COMMENT)
		return sql_dollar(sql, shape, word, count);
	return sql_comment(sql, word, count);
}

INLINE int sql_dispatch(struct sql_lexer *sql, struct shape *shape, __u64 word, __u32 count)
{
	if (sql->mode == SQL_BETWEEN) {
		const __u32 spaces = before_mark(mark_others(mark_range(word, 0, ' ')));

		if (spaces)
			sql->after_space = true;
		if (spaces >= count)
			return count;
		return spaces + sql_begin(sql, shape, word >> 8 * spaces);
	}
	if (sql->mode == SQL_WORD)
		return sql_word(sql, shape, word, count);
	if (sql->mode == SQL_NUMBER)
		return sql_number(sql, word, count);
	return pg_sql_other(sql, shape, word, count);
}

INLINE void sql_start(struct sql_lexer *sql, struct shape *shape)
{
	*sql = (struct sql_lexer){};
	shape_clear(shape);
}

/* Takes some of the first COUNT bytes of WORD, and returns how many. Stop once the shape is cut. */
INLINE int sql_take(struct sql_lexer *sql, struct shape *shape, __u64 word, __u32 count)
{
	if (sql->seen >= SQL_READ_LIMIT)
		return sql_cut(shape);

	const __u32 taken =
		sql_dispatch(sql, shape, word, at_most(count, SQL_READ_LIMIT - sql->seen));

	if (taken)
		sql->previous = word >> 8 * (taken - 1);
	sql->seen += taken;
	return taken;
}

INLINE void sql_finish(struct sql_lexer *sql, struct shape *shape)
{
	if (sql->mode == SQL_WORD && sql->setting == SQL_SETTING_VALUE)
		sql_put_literal(sql, shape, SQL_BETWEEN);
	else if (sql->mode == SQL_WORD && !shape->is_cut)
		pg_sql_judge_word(sql, shape, 0);
	else if (sql->mode >= SQL_MINUS && sql->mode < SQL_STRING && !shape->is_cut)
		sql_second_byte(sql, shape, 0);
	if (sql->list_end)
		shape->size = sql->list_end;
}
