/*
 * planted CAUSE [ROUNDS [MS [serve]]]: requests that are slow for one known cause, beside decoys.
 *
 * Each round has a fast request, a slow one, and one that is slow for another cause and far less.
 * All are calls of request(). With "serve" they also come over a socket, from a client that is no
 * descendant of the server. Meanwhile two threads, "decoy-1" and "decoy-2", burn CPU time and fight
 * over a lock that no request needs. CROWD in the environment adds so many that nap.
 *
 * Logs "planted" and "lesser", each with its start_ns, duration_ns, running_ns and runnable_ns.
 * To add a cause, add a row to `causes`.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "planted_chains.h"

#define BLOCK 4096
#define DATA_BYTES (16L << 20)
#define HOLES_BYTES (1L << 30)

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static bool is_done;
static int ends[2]; /* the request's descriptor, and the culprit's */
static char *data;

PROBED static void rebuild_index(void)
{
	spin(unit_ns);
}

static void lock_for_writing(void)
{
	pthread_rwlock_wrlock(&table_lock);
}

static void unlock_table(void)
{
	pthread_rwlock_unlock(&table_lock);
}

static void prepare_rwlock(void)
{
	start_culprit(lock_for_writing, rebuild_index, unlock_table);
}

PROBED static void on_rwlock(void)
{
	set_culprit_off();
	pthread_rwlock_rdlock(&table_lock);
	unlock_table();
}

static void announce(void)
{
	pthread_mutex_lock(&mutex);
	is_done = true;
	pthread_mutex_unlock(&mutex);
	pthread_cond_signal(&condition);
}

static void prepare_condition(void)
{
	start_culprit(NULL, rebuild_index, announce);
}

PROBED static void on_condition(void)
{
	set_culprit_off();
	pthread_mutex_lock(&mutex);
	while (!is_done)
		pthread_cond_wait(&condition, &mutex);
	is_done = false;
	pthread_mutex_unlock(&mutex);
}

static int open_file(const char *name)
{
	const int fd = open(name, O_RDWR | O_CREAT, 0600);

	require(fd >= 0, name);
	return fd;
}

static void lock_file(void)
{
	require(!flock(ends[1], LOCK_EX), "flock");
}

static void unlock_file(void)
{
	flock(ends[1], LOCK_UN);
}

static void prepare_flock(void)
{
	ends[0] = open_file("planted.lock");
	ends[1] = open_file("planted.lock");
	start_culprit(lock_file, rebuild_index, unlock_file);
}

PROBED static void on_flock(void)
{
	set_culprit_off();
	require(!flock(ends[0], LOCK_EX), "flock");
	flock(ends[0], LOCK_UN);
}

static void feed_pipe(void)
{
	require(write(ends[1], "", 1) == 1, "write");
}

static void prepare_pipe(void)
{
	require(!pipe(ends), "pipe");
	start_culprit(NULL, rebuild_index, feed_pipe);
}

PROBED static void on_pipe(void)
{
	char byte;

	set_culprit_off();
	require(read(ends[0], &byte, 1) == 1, "read");
}

/* A socket that never has anything to read, so that a poll has more than one file. */
static int idle_socket(void)
{
	static int pair[2];

	require(pair[0] || !socketpair(AF_UNIX, SOCK_STREAM, 0, pair), "socketpair");
	return pair[0];
}

/* Waits for FD among more files than the kernel keeps on its stack. */
static void poll_among_many(int fd)
{
	struct pollfd files[20];

	for (size_t i = 0; i < 20; i++)
		files[i] = (struct pollfd){i == 15 ? fd : idle_socket(), POLLIN, 0};
	require(poll(files, 20, -1) == 1, "poll");
}

static void epoll_among_two(int fd)
{
	const int epoll = epoll_create1(0);
	struct epoll_event event = {.events = EPOLLIN};

	require(!epoll_ctl(epoll, EPOLL_CTL_ADD, idle_socket(), &event) &&
			!epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) &&
			epoll_wait(epoll, &event, 1, -1) == 1,
		"epoll");
	close(epoll);
}

PROBED static void on_polled_pipe(void)
{
	char byte;

	set_culprit_off();
	poll_among_many(ends[0]);
	require(read(ends[0], &byte, 1) == 1, "read");
}

static void set_latch(void)
{
	kill(getpid(), SIGURG);
}

/* As PostgreSQL waits. main() has blocked the signal. */
static void prepare_latch(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGURG);
	ends[0] = signalfd(-1, &set, 0);
	start_culprit(NULL, rebuild_index, set_latch);
}

PROBED static void on_latch(void)
{
	struct signalfd_siginfo signal;

	set_culprit_off();
	epoll_among_two(ends[0]);
	require(read(ends[0], &signal, sizeof(signal)) > 0, "read");
}

static void prepare_tcp_peer(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	const int listener = socket(AF_INET, SOCK_STREAM, 0);

	ends[0] = socket(AF_INET, SOCK_STREAM, 0);
	require(!bind(listener, (struct sockaddr *)&address, size) && !listen(listener, 1) &&
			!getsockname(listener, (struct sockaddr *)&address, &size) &&
			!connect(ends[0], (struct sockaddr *)&address, size),
		"connect");
	ends[1] = accept(listener, NULL, NULL);
	log_event("address", "'text': '127.0.0.1:%d'", ntohs(address.sin_port));
	start_culprit(NULL, rebuild_index, feed_pipe);
}

PROBED static void on_polled_peer(void)
{
	char byte;

	set_culprit_off();
	epoll_among_two(ends[0]);
	require(read(ends[0], &byte, 1) == 1, "read");
}

static void prepare_unix_client(void)
{
	const struct sockaddr_un address = {AF_UNIX, "planted.socket"};
	const int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	ends[1] = socket(AF_UNIX, SOCK_STREAM, 0);
	require(!bind(listener, (struct sockaddr *)&address, sizeof(address)) &&
			!listen(listener, 1) &&
			!connect(ends[1], (struct sockaddr *)&address, sizeof(address)),
		"connect");
	ends[0] = accept(listener, NULL, NULL);
	log_event("address", "'text': '%s'", address.sun_path);
	start_culprit(NULL, rebuild_index, feed_pipe);
}

PROBED static void on_selected_client(void)
{
	fd_set files;
	char byte;

	FD_ZERO(&files);
	FD_SET(idle_socket(), &files);
	FD_SET(ends[0], &files);
	set_culprit_off();
	require(select(FD_SETSIZE, &files, NULL, NULL, NULL) == 1 && read(ends[0], &byte, 1) == 1,
		"select");
}

PROBED static void doze(void)
{
	sleep_ns(unit_ns);
}

static void prepare_dozing_holder(void)
{
	start_culprit(lock_for_writing, doze, unlock_table);
}

PROBED static void render_in_child(void)
{
	spin(unit_ns);
}

PROBED static void on_child(void)
{
	const pid_t child = fork();

	if (!child) {
		render_in_child();
		_exit(0);
	}
	require(waitpid(child, NULL, 0) == child, "waitpid");
}

PROBED static void on_sleep(void)
{
	sleep_ns(unit_ns);
}

PROBED static void on_poll_timeout(void)
{
	poll(&(struct pollfd){idle_socket(), POLLIN, 0}, 1, (int)(unit_ns / MS));
}

/* For a test that puts it under a quota, or beside a neighbour. */
PROBED static void on_cpu(void)
{
	spin(unit_ns);
}

PROBED static void on_sigstop(void)
{
	log_event("stopping", "'time_ns': %ld", now_ns());
	raise(SIGSTOP);
}

/* The test freezes it, and thaws it a while later: only that ends the wait. */
PROBED static void on_freezer(void)
{
	struct epoll_event event;
	const int epoll = epoll_create1(0);

	log_event("freezing", "'time_ns': %ld", now_ns());
	epoll_wait(epoll, &event, 1, -1);
	close(epoll);
}

static void dirty_file(void)
{
	static char block[16 * BLOCK];

	memset(block, 1, sizeof(block));
	for (long at = 0; at < DATA_BYTES; at += sizeof(block))
		require(pwrite(ends[0], block, sizeof(block), at) == sizeof(block), "pwrite");
}

PROBED static void on_fsync(void)
{
	require(!fsync(ends[0]), "fsync");
}

static void prepare_file(void)
{
	ends[0] = open_file("planted.data");
	dirty_file();
	require(!fsync(ends[0]), "fsync");
}

static void map_cold_file(void)
{
	if (data)
		munmap(data, DATA_BYTES);
	posix_fadvise(ends[0], 0, 0, POSIX_FADV_DONTNEED);
	data = mmap(NULL, DATA_BYTES, PROT_READ, MAP_SHARED, ends[0], 0);
	require(data != MAP_FAILED && !madvise(data, DATA_BYTES, MADV_RANDOM), "mmap");
}

PROBED static void on_major_faults(void)
{
	const long end = now_ns() + unit_ns;

	for (long at = 0; at < DATA_BYTES && now_ns() < end; at += BLOCK)
		require(*(volatile char *)&data[at], "a page");
}

/*
 * For a test that gives it less memory than it reads of this file's holes. Each page is mapped many
 * times, which makes it dear to reclaim.
 */
static void prepare_memory(void)
{
	ends[0] = open_file("planted.holes");
	require(!ftruncate(ends[0], HOLES_BYTES), "ftruncate");
	for (int i = 0; i < 200; i++) {
		data = mmap(NULL, HOLES_BYTES, PROT_READ, MAP_SHARED, ends[0], 0);
		require(data != MAP_FAILED && !madvise(data, HOLES_BYTES, MADV_RANDOM), "mmap");
	}
}

static void read_holes(long bytes)
{
	static long at;

	for (; bytes > 0; bytes -= BLOCK, at = (at + BLOCK) % HOLES_BYTES)
		require(!*(volatile char *)&data[at], "a hole");
}

static void fill_memory(void)
{
	read_holes(DATA_BYTES);
}

PROBED static void on_memory(void)
{
	for (const long end = cpu_ns() + unit_ns; cpu_ns() < end;)
		read_holes(64L * BLOCK);
}

/* For a test that sets memory.high below this, with no swap. It ends at the first long stall. */
PROBED static void on_memory_high(void)
{
	char *memory = mmap(NULL, DATA_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long stall = 0;

	require(memory != MAP_FAILED, "mmap");
	for (long at = 0; at < DATA_BYTES && stall < unit_ns; at += BLOCK) {
		const long before = now_ns() - cpu_ns();

		memory[at] = 1;
		stall = now_ns() - cpu_ns() - before;
	}
	munmap(memory, DATA_BYTES);
}

static const struct cause causes[] = {
	{"rwlock", prepare_rwlock, arm_culprit, on_rwlock},
	{"condition", prepare_condition, arm_culprit, on_condition},
	{"flock", prepare_flock, arm_culprit, on_flock},
	{"pipe", prepare_pipe, arm_culprit, on_pipe},
	{"polled-pipe", prepare_pipe, arm_culprit, on_polled_pipe},
	{"latch", prepare_latch, arm_culprit, on_latch},
	{"polled-peer", prepare_tcp_peer, arm_culprit, on_polled_peer},
	{"selected-client", prepare_unix_client, arm_culprit, on_selected_client},
	{"dozing-holder", prepare_dozing_holder, arm_culprit, on_rwlock},
	{"child", NULL, NULL, on_child},
	{"sleep", NULL, NULL, on_sleep},
	{"poll-timeout", NULL, NULL, on_poll_timeout},
	{"cpu", NULL, NULL, on_cpu},
	{"sigstop", NULL, NULL, on_sigstop},
	{"freezer", NULL, NULL, on_freezer},
	{"fsync", prepare_file, dirty_file, on_fsync},
	{"major-faults", prepare_file, map_cold_file, on_major_faults},
	{"memory", prepare_memory, fill_memory, on_memory},
	{"memory-high", NULL, NULL, on_memory_high},
	{"mutex", prepare_mutex, arm_culprit, on_mutex},
	{"chain", prepare_chain, arm_chain, on_mutex},
	{"convoy", prepare_convoy, arm_convoy, on_mutex},
	{"deadlock", prepare_deadlock, arm_culprit, on_deadlock},
	{0},
};

static const struct cause *cause;

PROBED static void decoy_work(void)
{
	spin(MS);
}

/* Between them they keep a fifth of a CPU busy. */
static void *run_decoy(void *unused)
{
	static pthread_mutex_t unrelated = PTHREAD_MUTEX_INITIALIZER;

	for (;;) {
		pthread_mutex_lock(&unrelated);
		decoy_work();
		sleep_ns(4 * MS);
		pthread_mutex_unlock(&unrelated);
		sleep_ns(100 * US);
	}
	return unused;
}

PROBED static void lesser_cause(void)
{
	if (cause->suffer == on_sleep || cause->suffer == on_poll_timeout)
		spin(unit_ns / 8);
	else
		sleep_ns(unit_ns / 4);
}

enum request_kind {
	FAST = 'f',
	PLANTED = 'p',
	LESSER = 'l'
};

/* How the thread has spent its time so far. */
struct spent {
	long start_ns;
	long wall_ns;
	long running_ns;
	long runnable_ns;
};

static struct spent spent_so_far(void)
{
	static int schedstat;
	char text[128] = "";
	char *second;

	schedstat = schedstat ?: open("/proc/thread-self/schedstat", O_RDONLY);
	require(pread(schedstat, text, sizeof(text) - 1, 0) > 0, "schedstat");
	strtol(text, &second, 10);
	return (struct spent){0, now_ns(), cpu_ns(), strtol(second, NULL, 10)};
}

/* Returns how its slow part was spent. */
PROBED static struct spent request(enum request_kind kind)
{
	if (kind == FAST)
		return (struct spent){0};

	const struct spent before = spent_so_far();

	if (kind == PLANTED)
		cause->suffer();
	else
		lesser_cause();

	const struct spent after = spent_so_far();

	return (struct spent){before.wall_ns, after.wall_ns - before.wall_ns,
			      after.running_ns - before.running_ns,
			      after.runnable_ns - before.runnable_ns};
}

static void log_request(enum request_kind kind, struct spent spent)
{
	if (kind != FAST)
		log_event(kind == PLANTED ? "planted" : "lesser",
			  "'start_ns': %ld, 'duration_ns': %ld, 'running_ns': %ld, 'runnable_ns': "
			  "%ld",
			  spent.start_ns, spent.wall_ns, spent.running_ns, spent.runnable_ns);
}

static const char round_of_requests[] = {FAST, PLANTED, LESSER};

static void arm(void)
{
	if (cause->arm)
		cause->arm();
}

static void *run_bystander(void *unused)
{
	for (;;)
		sleep_ns(20 * MS + random() % (20 * MS));
	return unused;
}

static void begin(void)
{
	const char *crowd = getenv("CROWD");

	for (long count = crowd ? strtol(crowd, NULL, 0) : 0; count > 0; count--)
		start_thread(run_bystander, "crowd");
	wait_for_go();
	start_thread(run_decoy, "decoy-1");
	start_thread(run_decoy, "decoy-2");
}

static void run_alone(long rounds)
{
	begin();
	while (rounds--) {
		arm();
		for (size_t i = 0; i < sizeof(round_of_requests); i++)
			log_request(round_of_requests[i], request(round_of_requests[i]));
	}
}

/* It asks for each round when the server says so, on a pipe. */
static void run_client(const struct sockaddr_in *address, int rounds_fd)
{
	const int fd = socket(AF_INET, SOCK_STREAM, 0);
	char byte;

	prctl(PR_SET_NAME, "client");
	for (bool first = true; read(rounds_fd, &byte, 1) == 1; first = false) {
		require(!first || !connect(fd, (struct sockaddr *)address, sizeof(*address)),
			"connect");
		for (size_t i = 0; i < sizeof(round_of_requests); i++)
			require(write(fd, &round_of_requests[i], 1) == 1 && read(fd, &byte, 1) == 1,
				"a request");
	}
	_exit(0);
}

static void run_server(long rounds)
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	const int listener = socket(AF_INET, SOCK_STREAM, 0);
	int rounds_pipe[2];
	int fd = -1;

	require(!bind(listener, (struct sockaddr *)&address, size) && !listen(listener, 1) &&
			!getsockname(listener, (struct sockaddr *)&address, &size) &&
			!pipe(rounds_pipe),
		"listen");
	if (!fork()) {
		close(rounds_pipe[1]);
		if (!fork())
			run_client(&address, rounds_pipe[0]);
		_exit(0);
	}
	wait(NULL);
	log_event("listening", "'port': %d", ntohs(address.sin_port));
	begin();
	while (rounds--) {
		arm();
		require(write(rounds_pipe[1], "", 1) == 1, "write");
		fd = fd < 0 ? accept(listener, NULL, NULL) : fd;
		for (size_t i = 0; i < sizeof(round_of_requests); i++) {
			char kind;

			require(read(fd, &kind, 1) == 1, "read");

			const struct spent spent = request(kind);

			require(write(fd, "k", 1) == 1, "write");
			log_request(kind, spent);
		}
	}
	close(fd);
}

int main(int argc, char **argv)
{
	sigset_t latch;

	for (cause = causes; argc > 1 && cause->name && strcmp(cause->name, argv[1]) != 0;)
		cause++;
	require(argc > 1 && cause->name, "no such cause");
	unit_ns = number_argument(argc, argv, 3, 40) * MS;
	sigemptyset(&latch);
	sigaddset(&latch, SIGURG);
	sigprocmask(SIG_BLOCK, &latch, NULL);
	if (cause->prepare)
		cause->prepare();
	(argc > 4 ? run_server : run_alone)(number_argument(argc, argv, 2, 3));
	return 0;
}
