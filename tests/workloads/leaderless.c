/*
 * The first thread ends. Another then loads a library, works in it, and hangs in a window that
 * getppid() opens, until a line or the end of stdin.
 *
 *   leaderless LIBRARY
 */
/* Build flags: -fomit-frame-pointer */
#include <dlfcn.h>
#include <pthread.h>

#include "workload.h"

PROBED static void hang(void)
{
	char byte;

	log_event("hanging", "'time_ns': %ld", now_ns());
	require(read(STDIN_FILENO, &byte, 1) >= 0, "read");
}

PROBED static void *serve(void *library)
{
	while (!access("/proc/self/exe", F_OK))
		sleep_ns(MS);
	wait_for_go();

	void (*work)(long) = dlsym(dlopen(library, RTLD_NOW), "plugin_entry");

	/* Only the mapping leads to it now. */
	require(work && !unlink(library), library);
	getppid();
	work(50 * MS);
	hang();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	require(argc == 2 && !pthread_create(&thread, NULL, serve, argv[1]), "usage");
	pthread_exit(NULL);
}
