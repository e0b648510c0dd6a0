#include "rule/reader.h"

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

int reader_fail_from(struct expression_reader *reader, const char *start, const char *message)
{
	error_set(reader->error, -EINVAL, "%s", message);
	return error_underline(reader->error, reader->text,
			       (struct text_span){start - reader->text, reader->at - start});
}

char reader_peek(struct expression_reader *reader)
{
	while (isspace((unsigned char)*reader->at))
		reader->at++;
	return *reader->at;
}

int reader_fail(struct expression_reader *reader, const char *message)
{
	reader_peek(reader);

	const char *start = reader->at;

	reader->at += strcspn(start, " \t");
	return reader_fail_from(reader, start, message);
}

bool reader_accept(struct expression_reader *reader, const char *token)
{
	reader_peek(reader);
	if (strncmp(reader->at, token, strlen(token)) != 0 ||
	    (!strcmp(token, "&") && reader->at[1] == '&'))
		return false;
	reader->at += strlen(token);
	return true;
}

void reader_skip_word(struct expression_reader *reader)
{
	while (isalnum((unsigned char)*reader->at) || *reader->at == '_')
		reader->at++;
}

int reader_number(struct expression_reader *reader, int64_t *number, bool *is_negative)
{
	reader_peek(reader);

	const char *start = reader->at;
	bool has_minus = *start == '-';
	char *end;

	if (!isdigit((unsigned char)start[has_minus]))
		return reader_fail(reader, "expected a number or \"quoted text\"");
	errno = 0;

	uint64_t magnitude = strtoull(start + has_minus, &end, 0);

	reader->at = end;
	reader_skip_word(reader);
	if (reader->at != end || *end == '.' || (*end == ',' && isdigit((unsigned char)end[1])))
		return reader_fail_from(reader, start,
					"expected a whole number, such as 4096, -1 or 0x1f");
	if (errno || (has_minus && magnitude > 1ULL << 63))
		return reader_fail_from(reader, start, "this number does not fit in 64 bits");
	*number = (int64_t)(has_minus ? -magnitude : magnitude);
	*is_negative = has_minus && magnitude;
	return 0;
}

int reader_quotation(struct expression_reader *reader, bool is_pattern, char **text)
{
	const char *start = reader->at;
	auto_free char *copy = xcalloc(strlen(start) + 1, 1);
	char *out = copy;

	for (reader->at += quote_size(start); !closing_quote_size(start, reader->at); out++) {
		if (!*reader->at)
			return reader_fail_from(reader, start, "this text has no closing quote");
		*out = *reader->at++;
		if (*out != '\\' || !*reader->at)
			continue;

		const char escaped = *reader->at++;

		if (is_pattern && !strchr("nt\"'", escaped))
			out++;
		else if (!strchr("nt\\\"'", escaped))
			return reader_fail_from(reader, reader->at - 2,
						"the escapes are \\n, \\t, \\\\, \\\" and \\'");
		*out = (char)(escaped == 'n' ? '\n' : escaped == 't' ? '\t' : escaped);
	}
	reader->at += quote_size(reader->at);
	*text = take(copy);
	return 0;
}
