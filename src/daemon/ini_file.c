#include "daemon/ini_file.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistr.h>

#include "base/memory.h"
#include "rule/value.h"

/* Outside quotes, ';' or '#' starts a comment at the start, or after a space or a section. */
static size_t length_before_comment(const char *line)
{
	const size_t length = strlen(line);

	for (const char *at = line; at && *at; at = skip_character_or_quotation(line, at))
		if (strchr(";#", *at) &&
		    (at == line || at[-1] == ']' || isspace((unsigned char)at[-1])))
			return at - line;
	return length;
}

static int read_section(const char *header, struct ini_visitor *visitor, struct error *error)
{
	const char *end = strchr(header, ']');

	if (!end || end[1])
		return error_set(error, -EINVAL,
				 "a section stands alone on its line, as [daemon] or [rule NAME]");

	auto_free char *title = copy_trimmed(header + 1, end - header - 1);

	return visitor->section(visitor, title, error);
}

static int read_entry(const char *entry, struct ini_visitor *visitor, struct error *error)
{
	const char *separator = entry + strcspn(entry, "=:");
	auto_free char *key = copy_trimmed(entry, separator - entry);

	if (!*key || strpbrk(key, " \t"))
		return error_set(error, -EINVAL,
				 "'%.60s' is not a key; write KEY = VALUE on one line", key);
	for (char *at = key; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
	return visitor->entry(visitor, key, *separator ? separator + 1 : NULL, error);
}

static int read_line(const char *typed, struct ini_visitor *visitor, struct error *error)
{
	if (strlen(typed) > INI_FILE_MAX_LINE)
		return error_set(error, -EINVAL, "the line is longer than %d bytes",
				 INI_FILE_MAX_LINE);

	/* This drops a byte order mark, too. */
	auto_free char *plain = copy_with_plain_spaces(typed);
	auto_free char *line = copy_trimmed(plain, length_before_comment(plain));

	if (!*line)
		return 0;
	if (u8_check((const uint8_t *)line, strlen(line)))
		return error_set(error, -EINVAL, "this line is not UTF-8; save the file as UTF-8");
	return *line == '[' ? read_section(line, visitor, error) : read_entry(line, visitor, error);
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
	int result = read_text(path, text, error);

	for (const char *rest = text; !result && *rest;) {
		auto_free char *line = xstrndup(rest, strcspn(rest, "\r\n"));

		rest += strlen(line);
		rest += *rest == '\r';
		rest += *rest == '\n';
		visitor->line++;
		result = read_line(line, visitor, error);
		if (result)
			error_prefix(error, result, "%s:%d", path, visitor->line);
	}
	return result;
}
