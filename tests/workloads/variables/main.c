/*
 * variables: does what each line of stdin says, and then logs "done".
 *
 *   visit COUNT   rounds from 1 to COUNT. Each sets the variables from its number, and calls
 *                 library_note(), other_note(), visit(), getppid() and leave()
 *   fork COUNT    the same in a child
 *   exec PATH     goes on as that program, which logs "ready" in place of "done"
 *   text TEXT     calls take_text(TEXT)
 *   serve PATH    listens there, logs "listening", and answers one HTTP request
 */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "shared.h"
#include "workload.h"

struct customer {
	long id;
	const char *name; /* at 8 */
	char town[16];	  /* at 16 */
};

struct order {
	uint8_t flags;
	int8_t change;		   /* at 1 */
	int16_t balance;	   /* at 2 */
	uint32_t serial;	   /* at 4 */
	int64_t total;		   /* at 8 */
	struct customer *customer; /* at 16 */
	struct customer *referrer; /* at 24; NULL in odd rounds */
};

#ifdef SHIFTED
static volatile char shift[8192] __attribute__((used)) = {1};
#endif

int depth;
unsigned int mask;
double ratio;
char mode[8];
const char *tenant;
struct order last_order;
struct order *current_order;
__thread int own_round;
static volatile long twin;

PROBED static long visit(const struct order *order, int change)
{
	__asm__ volatile(""
			 :
			 : "r"(order), "r"(change), "r"(__builtin_frame_address(0))
			 : "memory");
	return order->total;
}

PROBED static void leave(const uint32_t *serial)
{
	__asm__ volatile("" : : "r"(serial), "r"(__builtin_frame_address(0)) : "memory");
}

PROBED static void take_text(const char *text)
{
	__asm__ volatile("" : : "r"(text), "r"(__builtin_frame_address(0)) : "memory");
}

static void run_round(int round)
{
	static char name[32];
	static struct customer customer;

	snprintf(name, sizeof(name), "customer-%d", round);
	customer = (struct customer){round + 100, name, ""};
	snprintf(customer.town, sizeof(customer.town), "town-%d", round);
	last_order = (struct order){
		.flags = 200 + round,
		.change = (int8_t)-round,
		.balance = (int16_t)(-1000 - round),
		.serial = 4000000000U + round,
		.total = -5000000000L - round,
		.customer = &customer,
		.referrer = round % 2 ? NULL : &customer,
	};
	current_order = &last_order;
	depth = -round;
	mask = 0xffffff00U + round;
	tenant = name;
	snprintf(mode, sizeof(mode), "m%d", round % 1000);
	own_round = round;
	twin = round + 500;
	shared_level = round + 300;
	library_visit(round);
	other_visit(round);
	visit(&last_order, -round);
	getppid();
	leave(&(uint32_t){last_order.serial});
}

static void run_rounds(long count)
{
	for (int round = 1; round <= count; round++)
		run_round(round);
}

static void run_in_child(long count)
{
	const pid_t child = fork();

	require(child >= 0, "fork");
	if (!child) {
		run_rounds(count);
		_exit(0);
	}
	waitpid(child, NULL, 0);
}

static void serve(const char *path)
{
	static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	char request[512];

	snprintf(address.sun_path, sizeof(address.sun_path), "%.100s", path);
	require(!bind(listener, (void *)&address, sizeof(address)) && !listen(listener, 1), path);
	log_event("listening", "'time_ns': %ld", now_ns());

	const int connection = accept(listener, NULL, NULL);

	require(read(connection, request, sizeof(request)) > 0, "read");
	require(write(connection, reply, strlen(reply)) > 0, "write");
	close(connection);
	close(listener);
	unlink(path);
}

int main(void)
{
	static char line[8192];

	log_event("ready", "'time_ns': %ld", now_ns());
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;
		const char *command = strsep(&rest, " ");

		require(rest != NULL, command);
		rest[strcspn(rest, "\n")] = '\0';
		if (!strcmp(command, "visit"))
			run_rounds(strtol(rest, NULL, 10));
		else if (!strcmp(command, "fork"))
			run_in_child(strtol(rest, NULL, 10));
		else if (!strcmp(command, "text"))
			take_text(rest);
		else if (!strcmp(command, "serve"))
			serve(rest);
		else
			require(!execl(rest, rest, NULL), rest);
		log_event("done", "'time_ns': %ld", now_ns());
	}
	return 0;
}
