#include "os/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/memory.h"

#define USUAL_DESCRIPTORS 1024
#define PRIVILEGE_REMEDY                                                                           \
	"run perfgate as root (with sudo), or with CAP_BPF, CAP_PERFMON and CAP_SYS_ADMIN"

int error_with_remedy(struct error *error, int code, const char *format, ...)
{
	char what[sizeof(error->text) / 2];
	struct rlimit files;
	va_list args;

	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	if (code == -EMFILE && !getrlimit(RLIMIT_NOFILE, &files))
		return error_set(error, code,
				 "%s: the limit of %llu open files is too low; raise it with "
				 "'ulimit -n' or LimitNOFILE",
				 what, (unsigned long long)files.rlim_cur);
	if (code == -EPERM || code == -EACCES)
		return error_set(error, code, "%s: %s; " PRIVILEGE_REMEDY, what, strerror(-code));
	return error_set(error, code, "%s: %s", what, strerror(-code));
}

static bool has_capability(int capability)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

int require_tracing_privileges(struct error *error)
{
	if (has_capability(CAP_SYS_ADMIN) ||
	    (has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return 0;
	return error_set(error, -EPERM, "tracing needs privileges: " PRIVILEGE_REMEDY);
}

int require_descriptors(int count, struct error *error)
{
	if (!count)
		return 0;

	auto_close int fd = open("/", O_PATH | O_CLOEXEC);

	if (fd < 0)
		return error_with_remedy(error, -errno, "too few descriptors are left");
	return require_descriptors(count - 1, error);
}

/* Once there are threads, each doubling of the table waits for an RCU grace period. */
static void grow_descriptor_table(void)
{
	auto_close int any = open("/", O_PATH | O_CLOEXEC);
	const int high = fcntl(any, F_DUPFD_CLOEXEC, USUAL_DESCRIPTORS - 1);

	cleanup_fd(&high);
}

void raise_limits(void)
{
	static const int resources[] = {RLIMIT_NOFILE, RLIMIT_MEMLOCK};

	for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
		struct rlimit limit;

		if (getrlimit(resources[i], &limit))
			continue;
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resources[i], &limit);
	}
	grow_descriptor_table();
}
