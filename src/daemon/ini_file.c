/*
 * inih splits the entries. Its line reader is ours, because inih cuts long lines and section names
 * silently, does not report a section that is empty, and sees comments inside quotes.
 */
#include "daemon/ini_file.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <string.h>

#include "base/memory.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reading {
	char *rest; /* of the file */
	struct ini_visitor *visitor;
	struct error *error;
	int result;
};

/*
 * Outside quotes, a no-break space, as web pages give them, is a space; and ';' or '#' after a
 * space starts a comment. An apostrophe within a word opens no quote.
 */
static void clean_line(char *line)
{
	char *at = line;

	for (char quote = 0; *at; at++) {
		const int before = at == line ? ' ' : (unsigned char)at[-1];

		if (quote && *at == '\\' && at[1])
			at++;
		else if (quote && *at == quote)
			quote = 0;
		else if (!quote && (*at == '"' || (*at == '\'' && !isalnum(before))))
			quote = *at;
		else if (!quote && !strncmp(at, NO_BREAK_SPACE, 2))
			at[0] = at[1] = ' ';
		else if (!quote && strchr(";#", *at) && (before == ']' || isspace(before)))
			break;
	}
	*at = '\0';
}

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, " \t");
}

static int read_section(struct reading *reading, char *header)
{
	char *end = strchr(header, ']');

	if (!end || end[1])
		return error_set(reading->error, -EINVAL,
				 "a section stands alone on its line, as [daemon] or [rule NAME]");
	*end = '\0';
	return reading->visitor->section(reading->visitor, trim(header + 1), reading->error);
}

/* Leaves in *LINE what inih is to read of it. */
static int prepare_line(struct reading *reading, char **line)
{
	if (strlen(*line) > INI_FILE_MAX_LINE)
		return error_set(reading->error, -EINVAL, "the line is longer than %d bytes",
				 INI_FILE_MAX_LINE);
	if (!strncmp(*line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		*line += strlen(BYTE_ORDER_MARK);
	if (strchr(trim(*line), '\r'))
		return error_set(reading->error, -EINVAL,
				 "a lone CR ends a line; save the file with LF or CRLF");
	clean_line(*line);
	*line = trim(*line);
	if (**line != '[')
		return 0;

	const int result = read_section(reading, *line);

	**line = '\0';
	return result;
}

static char *next_line(char *buffer, int size, void *context)
{
	struct reading *reading = context;
	char *line = strsep(&reading->rest, "\n");

	if (!line)
		return NULL;
	reading->visitor->line++;
	reading->result = prepare_line(reading, &line);
	snprintf(buffer, size, "%s", line);
	return reading->result ? NULL : buffer;
}

static char *unquote(const char *value)
{
	size_t length = strlen(value);

	if (length >= 2 && strchr("\"'", *value) && value[length - 1] == *value)
		return xstrndup(value + 1, length - 2);
	return xstrdup(value);
}

static int on_entry(void *context, const char *section, const char *name, const char *value)
{
	struct reading *reading = context;
	auto_free char *key = xstrdup(name);
	auto_free char *text = value ? unquote(value) : NULL;

	(void)section;
	for (char *at = key; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
	if (!*key || strpbrk(key, " \t"))
		reading->result =
			error_set(reading->error, -EINVAL,
				  "'%.60s' is not a key; write KEY = VALUE on one line", name);
	else
		reading->result =
			reading->visitor->entry(reading->visitor, key, text, reading->error);
	return !reading->result;
}

/* TEXT has room for one byte more than the limit. */
static int read_text(const char *path, char *text, struct error *error)
{
	auto_fclose FILE *file = fopen(path, "re");

	if (!file)
		return error_errno(error, "cannot open the config file %s", path);

	const size_t size = fread(text, 1, INI_FILE_MAX_BYTES + 1, file);

	if (ferror(file))
		return error_errno(error, "%s: cannot read the file", path);
	if (size > INI_FILE_MAX_BYTES)
		return error_set(error, -EFBIG, "%s: the file is larger than 1 MiB", path);
	if (memchr(text, '\0', size))
		return error_set(error, -EINVAL,
				 "%s: this is not UTF-8 text; if it is UTF-16, save it as UTF-8",
				 path);
	text[size] = '\0';
	return 0;
}

int ini_file_read(const char *path, struct ini_visitor *visitor, struct error *error)
{
	auto_free char *text = xmalloc(INI_FILE_MAX_BYTES + 1);
	struct reading reading = {.rest = text, .visitor = visitor, .error = error};
	const int result = read_text(path, text, error);

	if (result)
		return result;
	ini_max_line = INI_FILE_MAX_LINE + 3;
	ini_allow_multiline = false;
	ini_allow_inline_comments = false;
	ini_allow_no_value = true;
	ini_stop_on_first_error = true;
	if (ini_parse_stream(next_line, &reading, on_entry, &reading) && !reading.result)
		reading.result = error_set(error, -EINVAL, "write KEY = VALUE");
	if (reading.result)
		return error_prefix(error, reading.result, "%s:%d", path, visitor->line);
	return 0;
}
