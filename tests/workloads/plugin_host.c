/*
 * plugin_host PLUGIN: a C server whose child loads a C++ plugin, which throws through dispatch() at
 * once. Then the parent calls dispatch() too.
 */
#include <dlfcn.h>
#include <sys/wait.h>

#include "workload.h"

typedef void (*task)(void);

PROBED static void dispatch(task run)
{
	run();
}

static void nap(void)
{
	sleep_ns(MS);
}

static int serve_plugin(const char *path)
{
	wait_for_go();

	int (*catch_beyond)(void (*)(task)) = dlsym(dlopen(path, RTLD_NOW), "catch_beyond");
	const int caught = catch_beyond(dispatch);

	nap();
	return !caught;
}

int main(int argc, char **argv)
{
	int status = 0;

	require(argc == 2, "usage");
	if (!fork())
		return serve_plugin(argv[1]);
	wait(&status);
	dispatch(nap);
	log_event("done", "'child_status': %d", status);
	return 0;
}
