#include "attach/libbpf_log.h"

#include <bpf/libbpf.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"

static __thread char warnings[1024];

static int collect_warning(enum libbpf_print_level level, const char *format, va_list args)
{
	if (level != LIBBPF_WARN)
		return 0;

	auto_free char *text = xvasprintf(format, args);
	/* The verifier's verdict is at the end of its log. */
	const size_t length = strlen(text);
	const size_t used = strlen(warnings);
	const size_t most = sizeof(warnings) / 2;

	return snprintf(warnings + used, sizeof(warnings) - used, "%s",
			text + (length > most ? length - most : 0));
}

static void install_log(void)
{
	libbpf_set_print(collect_warning);
}

void libbpf_log_begin(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_log);
	warnings[0] = 0;
}

void libbpf_log_add(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	collect_warning(LIBBPF_WARN, format, args);
	va_end(args);
}

const char *libbpf_log(void)
{
	return warnings;
}
