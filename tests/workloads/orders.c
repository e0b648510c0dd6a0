/*
 * orders COUNT SEED AUDIT_MS: COUNT calls of request(ROUTE), each logged with its duration. The
 * routes come at random, and searches have a heavy tail. With AUDIT_MS, a checkout sleeps that much
 * longer, in audit_order().
 */
#include "workload.h"

static unsigned int seed;
static long audit_ns;

PROBED static void load_session(void)
{
	sleep_ns(MS + rand_r(&seed) % MS);
}

/* Each further round is half as likely, and takes as long as all before it. */
PROBED static void scan_index(void)
{
	for (long ns = MS; ns < 32 * MS && rand_r(&seed) % 1024 < 512; ns *= 2)
		sleep_ns(ns);
}

PROBED static void audit_order(void)
{
	sleep_ns(audit_ns);
}

PROBED static void request(const char *route)
{
	load_session();
	if (*route == 's')
		scan_index();
	if (*route == 'c' && audit_ns)
		audit_order();
	burn(1);
}

int main(int argc, char **argv)
{
	static const char *const routes[] = {"browse", "browse", "browse", "search", "checkout"};
	char route[16];

	seed = number_argument(argc, argv, 2, 1);
	audit_ns = number_argument(argc, argv, 3, 0) * MS;
	wait_for_go();
	for (long count = number_argument(argc, argv, 1, 100); count > 0; count--) {
		snprintf(route, sizeof(route), "%s", routes[rand_r(&seed) % 5]);

		const long start = now_ns();

		request(route);
		log_event("request", "'route': '%s', 'duration_ns': %ld", route, now_ns() - start);
	}
	return 0;
}
