/* Waiting for links that are detached in the background. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>

#include "attach/links.h"

#define QUICK_LINKS 100

static atomic_bool is_released;

/* Like a probe's link, a socket with unsent data is slow to close: it lingers until PEER goes. */
static int open_slow_socket(int *peer)
{
	static const char data[65536];
	const struct linger linger = {.l_onoff = 1, .l_linger = 60};
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	auto_close int listener = socket(AF_INET, SOCK_STREAM, 0);
	const int slow = socket(AF_INET, SOCK_STREAM, 0);

	assert_false(bind(listener, &address, size) || listen(listener, 1) ||
		     getsockname(listener, &address, &size) || connect(slow, &address, size) ||
		     setsockopt(slow, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)));
	*peer = accept(listener, NULL, NULL);
	while (send(slow, data, sizeof(data), MSG_DONTWAIT) > 0)
		continue;
	return slow;
}

static void discard(int fd)
{
	struct links links = {0};

	vec_push(&links.fds, fd);
	links_discard(&links);
}

static void *be_another_rule(void *peer)
{
	for (int i = 0; i < QUICK_LINKS; i++) {
		discard(open("/dev/null", O_RDONLY));
		usleep(1000);
	}
	is_released = true;
	close(*(int *)peer);
	return NULL;
}

static void later_links_do_not_stand_in_for_an_earlier_one(void **state)
{
	pthread_t other;
	int peer;

	(void)state;
	discard(open_slow_socket(&peer));
	assert_int_equal(pthread_create(&other, NULL, be_another_rule, &peer), 0);
	links_wait();

	const bool has_waited = is_released;

	pthread_join(other, NULL);
	links_wait();
	assert_true(has_waited);
}

static void a_rule_need_not_wait_for_the_links_of_another(void **state)
{
	struct links own = {0};
	int ends[2];
	int peer;
	char byte;

	(void)state;
	assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
	discard(open_slow_socket(&peer));
	vec_push(&own.fds, ends[1]);
	links_discard(&own);
	alarm(30); /* Sooner than the socket gives up. */
	links_wait_for(&own);
	alarm(0);
	assert_int_equal(read(ends[0], &byte, 1), 0);
	close(ends[0]);
	close(peer);
	links_wait();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(later_links_do_not_stand_in_for_an_earlier_one),
		cmocka_unit_test(a_rule_need_not_wait_for_the_links_of_another),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
