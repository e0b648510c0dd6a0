#include "model/notice.h"

#include "base/memory.h"

void notify(struct notifier *notifier, const char *format, ...)
{
	auto_free char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	notifier->notify(notifier, text);
}
