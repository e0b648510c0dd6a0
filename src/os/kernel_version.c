#include "os/kernel_version.h"

#include <stdlib.h>
#include <string.h>

#define DEBIAN " Debian "

bool kernel_reads_user_memory_safely(const struct utsname *system)
{
	/* Debian's releases are all called 6.1.0. */
	const char *debian = strstr(system->version, DEBIAN);
	char *at;
	const unsigned long major =
		strtoul(debian ? debian + strlen(DEBIAN) : system->release, &at, 10);
	const unsigned long minor = *at == '.' ? strtoul(at + 1, &at, 10) : 0;
	const unsigned long patch = *at == '.' ? strtoul(at + 1, &at, 10) : 0;

	return major != 6 || minor >= 4 || (minor == 1 && patch >= 36) ||
	       (minor == 3 && patch >= 10);
}

bool kernel_is_real_time(void)
{
	struct utsname system = {0};

	uname(&system);
	return strstr(system.version, " PREEMPT_RT");
}
