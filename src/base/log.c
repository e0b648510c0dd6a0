#include "base/log.h"

#include <stdarg.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

void log_line(const char *rule, const char *format, ...)
{
	auto_free char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	flockfile(stderr);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		auto_free char *safe = text_escape(line, NULL);

		/* Later lines are indented, so that none can pass for a message of its own. */
		if (line != text)
			fprintf(stderr, "  %s\n", safe);
		else if (rule)
			fprintf(stderr, "perfgate: rule %s: %s\n", rule, safe);
		else
			fprintf(stderr, "perfgate: %s\n", safe);
	}
	funlockfile(stderr);
}
