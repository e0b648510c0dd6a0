#include "symbol/proc.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "os/clock.h"
#include "base/memory.h"
#include "os/proc_maps.h"

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
	STAT_STATE = 3,
	STAT_THREADS = 20,
	STAT_START_TIME = 22
};

struct proc_stat {
	bool zombie;
	uint64_t threads;
	uint64_t start_ticks;
};

static FILE *open_entry(uint32_t pid, const char *name)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
	return fopen(path, "re");
}

static bool read_stat(uint32_t pid, struct proc_stat *stat)
{
	auto_fclose FILE *file = open_entry(pid, "stat");
	char text[1024];

	if (!file)
		return false;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';

	/* The name before it may hold any byte. */
	char *rest = strrchr(text, ')');

	for (int field = STAT_STATE - 1; rest; field++) {
		const char *value = strsep(&rest, " ");

		if (field == STAT_STATE)
			stat->zombie = *value == 'Z' || *value == 'X';
		if (field == STAT_THREADS)
			stat->threads = strtoull(value, NULL, 10);
		if (field == STAT_START_TIME) {
			stat->start_ticks = strtoull(value, NULL, 10);
			return true;
		}
	}
	return false;
}

void proc_read_identity(uint32_t pid, struct proc_identity *identity)
{
	struct proc_stat stat = {0};

	if (!read_stat(pid, &stat))
		return;

	auto_fclose FILE *file = open_entry(proc_live_thread(pid), "status");
	auto_free char *line = NULL;
	size_t size = 0;

	while (file && getline(&line, &size, file) > 0) {
		const char *last = strrchr(line, '\t');

		/* The last of the user ids is the one that owns the files it creates. */
		if (last && !strncmp(line, "Uid:", strlen("Uid:")))
			identity->user = strtoul(last, NULL, 10);
		if (last && !strncmp(line, "NStgid:", strlen("NStgid:"))) {
			identity->own_pid = strtoul(last, NULL, 10);
			identity->nested = last != strchr(line, '\t');
		}
	}

	const uint64_t since_boot = stat.start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
	const uint64_t age = clock_ns(CLOCK_BOOTTIME) - since_boot;
	const uint64_t now = now_ns();

	identity->started = age < now ? now - age : 0;
}

bool proc_is_alive(uint32_t pid)
{
	struct proc_stat stat = {0};

	if (!pid || (kill((pid_t)pid, 0) && errno == ESRCH))
		return false;
	return !read_stat(pid, &stat) || !stat.zombie || stat.threads > 1;
}
