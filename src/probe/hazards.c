#include "probe/hazards.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/map.h"
#include "probe/files.h"
#include "probe/pattern.h"
#include "probe/plan.h"
#include "probe/process.h"

#define DESCRIPTOR_ATTEMPTS 100
#define REMEMBERED_FILES 256

// clang-format off
/* Runtimes that unwind, walk or switch stacks. */
static const char *const hazardous_libraries[] = {
	"*/libstdc++[.-]*", "*/libc++[.-]*", "*/libc++abi.*", "*/libstd-*.so", "*/libgo.*",
	"*/libgnat*", "*/libobjc.*", "*/libgphobos.*", "*/libjvm.so", "*/libcoreclr.so", "*/libmono*",
	"*/libluajit*", "*/libruby*", "*/libboost_context*", "*/libboost_coroutine*",
	"*/libboost_fiber*", "*/libco.*", "*/libcolib.*", "*/libaco.*", "*/libdill.*", "*/libmill.*",
	"*/libpth.*", "*/libpcl.*", "*/libst.*", "*/libabt.*", "*/libqthread.*", "*/libucontext*",
	"*/_greenlet*", NULL,
};

static const char *const unwinding_imports[] = {
	"__cxa_throw", "__cxa_rethrow", "__gxx_personality_v0", "_Unwind_RaiseException", NULL,
};

static const char *const fiber_imports[] = {
	"makecontext", "swapcontext", "jump_fcontext", NULL,
};

/* They return twice, return on another stack, or act on who called them. */
static const char *const peculiar_functions[] = {
	"*setjmp", "*etcontext", "*swapcontext", "*vfork", "clone", "__clone*", "dlopen", "dlmopen",
	"dlsym", "dlvsym", "backtrace", "_Unwind_*", "*mcount", "__fentry__", "_dl_runtime_*", NULL,
};
// clang-format on

static bool is_cxx_or_rust(const struct binary *binary)
{
	const Elf_Data *compilers = binary_data(binary, ".comment");

	return binary_imports(binary, unwinding_imports) ||
	       (compilers && memmem(compilers->d_buf, compilers->d_size, "rustc", 5));
}

static bool has_exception_tables(const struct binary *binary)
{
	return binary_has_section(binary, ".gcc_except_table");
}

static bool is_library(const struct binary *binary)
{
	if (binary->header.e_type != ET_DYN)
		return false;
	/* Some libraries can be run too. */
	if (binary_dynamic_string(binary, DT_SONAME, 0))
		return true;
	/* A file with an entry point that needs nothing is a static program. */
	return !binary_has_section(binary, ".interp") &&
	       (!binary->header.e_entry || binary_dynamic_string(binary, DT_NEEDED, 0));
}

const char *return_probe_hazard(struct binary *binary, const char *function)
{
	if (has_exception_tables(binary))
		return "its file has exception tables";
	if (is_cxx_or_rust(binary) || !strncmp(function, "_Z", 2))
		return "it is C++ or Rust";
	if (binary_imports(binary, fiber_imports))
		return "its file switches stacks";
	/* A return probe outlives an exec, and the new program may throw before it is removed. */
	if (is_library(binary))
		return "it is in a shared library, which a C++ program could load";
	return matches_any(peculiar_functions, function) ? "it uses its return address" : NULL;
}

/* Libraries have tables for thread cancellation, and fibers that few programs turn on. */
static bool is_hazardous_file(const struct binary *binary, bool is_executable)
{
	return binary_is_go(binary) || is_cxx_or_rust(binary) ||
	       (is_executable &&
		(has_exception_tables(binary) || binary_imports(binary, fiber_imports)));
}

static bool is_hazardous_mapping(const struct process *process, const struct mapping *mapping)
{
	/* Every new process is asked about, and nearly all run the files that their parent did. */
	static __thread struct {
		uint64_t key;
		bool is_hazardous;
	} remembered[REMEMBERED_FILES];
	bool is_executable = mapping == process->mappings.items;
	auto_close int fd = mapping_open(process, mapping);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return true;

	const uint64_t identity[] = {status.st_dev, status.st_ino, status.st_ctim.tv_sec,
				     status.st_ctim.tv_nsec, is_executable};
	uint64_t key = hash_bytes(0, identity, sizeof(identity));
	size_t slot = key % REMEMBERED_FILES;

	if (remembered[slot].key != key) {
		auto_with(cleanup_binary) struct binary *binary =
			binary_new(take_fd(&fd), mapping->path, process->pid);

		remembered[slot].key = key;
		remembered[slot].is_hazardous =
			binary ? is_hazardous_file(binary, is_executable) : is_executable;
	}
	return remembered[slot].is_hazardous;
}

/* In 6.11 the trampoline began to make a system call, which only 6.14 is sure to let through. */
static bool seccomp_can_deny_return(void)
{
	struct utsname system;

	return !uname(&system) && !fnmatch("6.1[123][!0-9]*", system.release, 0);
}

static bool may_have_seccomp(const struct process *process)
{
	auto_free char *path = xasprintf("/proc/%d/status", process->pid ?: getpid());
	auto_free char *status = file_read_at(AT_FDCWD, path, 1 << 20);

	if (!status || (strstr(status, "\nSeccomp:") && !strstr(status, "\nSeccomp:\t0")))
		return true;
	/* It may yet install a filter. */
	vec_for_each(mapping, &process->mappings)
		if (is_short_name_of("libseccomp", mapping->path))
			return true;
	return false;
}

static bool is_safe(const struct process *process)
{
	vec_for_each(mapping, &process->mappings)
		if (matches_any(hazardous_libraries, mapping->path))
			return false;
	vec_for_each(mapping, &process->mappings)
		if (is_hazardous_mapping(process, mapping))
			return false;
	return process->mappings.count && !(seccomp_can_deny_return() && may_have_seccomp(process));
}

bool return_probe_is_safe_in(pid_t pid)
{
	/* What cannot be read counts as a hazard, but other threads only borrow descriptors. */
	for (int attempt = 0; attempt < DESCRIPTOR_ATTEMPTS; attempt++) {
		auto_with(process_free) struct process process = {};

		errno = 0;
		if (!process_read(pid, &process) && is_safe(&process))
			return true;
		if (errno != EMFILE)
			break;
		usleep(1000);
	}
	return false;
}

bool return_probe_is_safe_for(const char *command)
{
	auto_with(process_free) struct process process = {};

	return !process_predict(command, &process) && is_safe(&process);
}
