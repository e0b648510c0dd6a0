/*
 * walk THREADS ROUNDS: the CPU time to keep and to walk a history in which a lock goes round so
 * many threads so many times, while one window waits for all of it.
 */
#include "../support/scene.h"

#define TURN_US 200
#define FUTEX 16

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	const uint64_t threads = strtoull(argv[1], NULL, 10);
	const uint64_t turns = threads * strtoull(argv[2], NULL, 10);
	const uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint32_t holder = 2;
	struct scene scene;

	scene_begin(&scene, 0, SIZE_MAX);
	for (uint64_t turn = 1; turn <= turns; turn++) {
		const uint32_t next = 2 + turn % threads;
		const uint64_t time = turn * TURN_US;

		scene_run(&scene, holder, time - TURN_US, time, "main|hold");
		scene_wait(&scene, next, turn < threads ? 0 : time - (threads - 1) * TURN_US, time,
			   0, PG_ON_FUTEX, holder, FUTEX);
		holder = next;
	}

	const struct wait wait =
		scene_wait(&scene, 1, 0, (turns + 1) * TURN_US, 0, PG_ON_FUTEX, holder, FUTEX);
	const uint64_t kept = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct explanation result = scene_explain_wait(&scene, 1, wait);

	printf("{\"waits\": %lu, \"parts\": %zu, \"keeping_ns\": %lu, \"walking_ns\": %lu}\n",
	       turns, result.path.parts.count, kept - began,
	       clock_ns(CLOCK_THREAD_CPUTIME_ID) - kept);
	explanation_free(&result);
	scene_free(&scene);
	return 0;
}
