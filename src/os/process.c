#include "os/process.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/stat.h>

#include "base/map.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/proc_maps.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
	STAT_NAME = 2,
	STAT_CHILDREN_USER_TIME = 16,
	STAT_CHILDREN_SYSTEM_TIME = 17,
	STAT_START_TIME = 22,
};

static const char *value_of(const char *line, const char *key)
{
	return strncmp(line, key, strlen(key)) ? NULL : line + strlen(key);
}

static void read_status_line(struct process_status *process, const char *line)
{
	const char *last = strrchr(line, '\t');
	const char *value;

	if ((value = value_of(line, "Name:\t"))) {
		snprintf(process->name, sizeof(process->name), "%.*s", (int)strcspn(value, "\n"),
			 value);
	} else if ((value = value_of(line, "State:\t"))) {
		process->alive = *value != 'Z' && *value != 'X';
		process->is_runnable = *value == 'R';
	} else if ((value = value_of(line, "Tgid:\t"))) {
		process->pid = (pid_t)strtol(value, NULL, 10);
	} else if ((value = value_of(line, "PPid:\t"))) {
		process->parent = (pid_t)strtol(value, NULL, 10);
	} else if ((value = value_of(line, "Threads:\t"))) {
		process->threads = strtol(value, NULL, 10);
	} else if (last &&
		   (value_of(line, "voluntary_ctxt") || value_of(line, "nonvoluntary_ctxt"))) {
		process->switches += strtoull(last, NULL, 10);
	} else if (last && value_of(line, "Uid:\t")) {
		process->user = strtoul(last, NULL, 10);
	} else if (last && (value = value_of(line, "NStgid:\t"))) {
		process->own_pid = (pid_t)strtol(last, NULL, 10);
		process->nested = last > value;
	}
}

struct process_status process_status_of(pid_t id)
{
	auto_free char *path = xasprintf("/proc/%d/status", id);
	auto_fclose FILE *file = fopen(path, "re");
	struct process_status process = {0};

	for (char line[512]; file && fgets(line, sizeof(line), file);)
		read_status_line(&process, line);
	process.alive |= process.threads > 1;
	return process;
}

bool process_is_alive(pid_t pid)
{
	const struct process_status process = process_status_of(pid);

	if (process.pid)
		return process.alive;
	/* /proc may be out of reach, or hide other users' processes. */
	return pid > 0 && (!kill(pid, 0) || errno != ESRCH);
}

bool thread_has_slept_since(pid_t tid, uint64_t switches)
{
	const struct process_status thread = process_status_of(tid);

	return thread.pid && !thread.is_runnable && thread.switches == switches;
}

uint64_t thread_sleeping_sp(pid_t tid)
{
	char text[256];
	/* The line ends with the stack pointer and the instruction's address, or is "running". */
	char *last = read_kernel_text(text, sizeof(text), "/proc/%d/syscall", tid)
			     ? strrchr(text, ' ')
			     : NULL;
	const char *before = last ? memrchr(text, ' ', last - text) : NULL;

	return before ? strtoull(before, NULL, 16) : 0;
}

/* Gives the fields after the name, up to the start time. False if the process has gone. */
static bool read_stat(pid_t pid, uint64_t fields[STAT_START_TIME + 1])
{
	char text[1024];

	read_kernel_text(text, sizeof(text), "/proc/%d/stat", pid);

	/* The name may hold anything, even a line break. */
	const char *at = strrchr(text, ')');

	for (int field = STAT_NAME + 1; at && field <= STAT_START_TIME; field++) {
		at = strchr(at + 1, ' ');
		fields[field] = at ? strtoull(at, NULL, 10) : 0;
	}
	return at;
}

void process_read_identity(pid_t pid, struct process_identity *identity)
{
	uint64_t fields[STAT_START_TIME + 1];

	if (!read_stat(pid, fields))
		return;

	const struct process_status process = process_status_of((pid_t)proc_live_thread(pid));
	const uint64_t age = clock_ns(CLOCK_BOOTTIME) - ticks_to_ns(fields[STAT_START_TIME]);
	const uint64_t now = now_ns();

	if (process.pid)
		*identity =
			(struct process_identity){process.own_pid, process.nested, process.user, 0};
	identity->started = age < now ? now - age : 0;
}

size_t process_read(pid_t pid, uint64_t address, void *out, size_t size)
{
	const struct iovec here = {out, size};
	const struct iovec there = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr) */
	const ssize_t count = process_vm_readv(pid, &here, 1, &there, 1, 0);

	return count > 0 ? count : 0;
}

uint64_t process_children_time(pid_t pid)
{
	uint64_t fields[STAT_START_TIME + 1];

	if (!read_stat(pid, fields))
		return 0;
	return ticks_to_ns(fields[STAT_CHILDREN_USER_TIME] + fields[STAT_CHILDREN_SYSTEM_TIME]);
}

struct thread_times thread_times_of(pid_t thread)
{
	struct thread_times times;
	char text[128], *rest;

	read_kernel_text(text, sizeof(text), "/proc/self/task/%d/schedstat", thread);
	times.running_ns = strtoull(text, &rest, 10);
	times.runnable_ns = strtoull(rest, NULL, 10);
	return times;
}

uint64_t own_resident_bytes(void)
{
	char text[128];

	read_kernel_text(text, sizeof(text), "/proc/self/statm");
	return strtoull(strchrnul(text, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

uint64_t own_descriptor_count(void)
{
	auto_with(globfree) glob_t found = {0};

	/* One of them is the descriptor that lists them. */
	return glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found) ? 0 : found.gl_pathc - 1;
}

uint64_t own_pid_namespace(void)
{
	struct stat namespace;

	return stat("/proc/self/ns/pid", &namespace) ? 0 : namespace.st_ino;
}

int pid_namespace_check(bool *is_nested, struct error *error)
{
	const uint64_t namespace = own_pid_namespace();
	char self[16] = "";

	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid() || !namespace)
		return error_set(error, -EINVAL,
				 "/proc does not show perfgate's own pid namespace, so pids would "
				 "not agree; mount a new one, as 'unshare --mount-proc' does");
	*is_nested = namespace != INITIAL_PID_NAMESPACE;
	return 0;
}

void pids_of_everyone(struct pid_list *list)
{
	DIR *proc = opendir("/proc");

	for (const struct dirent *entry; proc && (entry = readdir(proc));) {
		const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && pid != getpid())
			vec_push(&list->pids, pid);
	}
	if (proc)
		closedir(proc);
}

void pids_in_trees(const struct pid_list *roots, struct pid_list *list)
{
	auto_with(pid_list_free) struct pid_list everyone = {0};
	auto_with(map_free) struct map members = {0};
	VEC(struct process_status) others = {0};

	vec_for_each(root, &roots->pids) {
		map_put(&members, *root, root);
		vec_push(&list->pids, *root);
	}
	pids_of_everyone(&everyone);
	vec_for_each(pid, &everyone.pids)
		vec_push(&others, process_status_of(*pid));
	for (size_t known = 0; known != members.count;) {
		known = members.count;
		vec_for_each(other, &others) {
			if (!other->alive || map_get(&members, other->pid) ||
			    !map_get(&members, other->parent))
				continue;
			map_put(&members, other->pid, other);
			vec_push(&list->pids, other->pid);
		}
	}
	vec_free(&others);
}

void pid_list_free(struct pid_list *list)
{
	vec_free(&list->pids);
}
