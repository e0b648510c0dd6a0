#include "probe/kallsyms.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "os/files.h"

bool kernel_has_kprobes(void)
{
	return !access("/sys/bus/event_source/devices/kprobe", F_OK);
}

char *kallsyms_read(void)
{
	return file_read_at(AT_FDCWD, "/proc/kallsyms", 256 << 20);
}

bool kallsyms_next_function(const char **at, char name[KALLSYMS_NAME_SIZE])
{
	for (const char *end; (end = strchr(*at, '\n'));) {
		const char *type = memchr(*at, ' ', end - *at);

		*at = end + 1;
		if (!type || end - type < 4 || !strchr("tTwW", type[1]))
			continue;

		const char *start = type + 3;
		size_t length = strcspn(start, "\t\n");

		/* Skips the labels of the padding before each function. */
		if (length >= KALLSYMS_NAME_SIZE || !strncmp(start, "__pfx_", 6) ||
		    !strncmp(start, "__cfi_", 6))
			continue;
		*(char *)mempcpy(name, start, length) = '\0';
		return true;
	}
	return false;
}
