#include "daemon/service_manager.h"

#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/memory.h"
#include "os/clock.h"

void service_manager_notify(const char *format, ...)
{
	const char *path = getenv("NOTIFY_SOCKET") ?: "";
	const size_t length = strlen(path);
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	va_list arguments;

	if ((path[0] != '/' && path[0] != '@') || length >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, length);
	if (path[0] == '@')
		address.sun_path[0] = '\0';
	va_start(arguments, format);

	auto_free char *text = xvasprintf(format, arguments);

	va_end(arguments);

	auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	while (fd >= 0 &&
	       sendto(fd, text, strlen(text), MSG_NOSIGNAL, &address,
		      offsetof(struct sockaddr_un, sun_path) + length) < 0 &&
	       errno == EINTR)
		continue;
}

/* Returns 0 for anything but a number. */
static uint64_t parse_number(const char *text)
{
	char *end;
	const uint64_t number = strtoull(text, &end, 10);

	return *end ? 0 : number;
}

uint64_t service_manager_watchdog_ns(void)
{
	const uint64_t period_us = parse_number(getenv("WATCHDOG_USEC") ?: "");
	const char *watched = getenv("WATCHDOG_PID");

	if (watched && parse_number(watched) != (uint64_t)getpid())
		return 0;
	return period_us < UINT64_MAX / NS_PER_US ? period_us * NS_PER_US : 0;
}
