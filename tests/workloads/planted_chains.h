/* The causes of planted.c whose roots lie behind one lock or several. */
#pragma once

#include <fcntl.h>

#include "planted.h"

#define CONVOY 20

static pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t followers_wanted, followers_ready;
static int journal;

static void lock_first(void)
{
	pthread_mutex_lock(&first_lock);
}

static void unlock_first(void)
{
	pthread_mutex_unlock(&first_lock);
}

static void lock_second(void)
{
	pthread_mutex_lock(&second_lock);
}

static void unlock_second(void)
{
	pthread_mutex_unlock(&second_lock);
}

PROBED static void compact_table(void)
{
	spin(unit_ns);
}

static void prepare_mutex(void)
{
	start_culprit(lock_first, compact_table, unlock_first);
}

PROBED static void on_mutex(void)
{
	set_culprit_off();
	lock_first();
	unlock_first();
}

/* For a test that slows the disk. Logs "flushed" with the time that it took. */
PROBED static void flush_journal(void)
{
	const long start = now_ns();

	require(!fsync(journal), "fsync");
	log_event("flushed", "'duration_ns': %ld", now_ns() - start);
}

static void write_journal(void)
{
	static char entries[1 << 20];

	lock_second();
	require(pwrite(journal, entries, sizeof(entries), 0) == sizeof(entries), "pwrite");
}

PROBED static void *commit_order(void *unused)
{
	for (;;) {
		take(&followers_wanted);
		lock_first();
		sem_post(&followers_ready);
		lock_second();
		unlock_second();
		unlock_first();
	}
	return unused;
}

static void prepare_chain(void)
{
	journal = open("planted.journal", O_RDWR | O_CREAT, 0600);
	require(journal >= 0, "the journal");
	/* Overwriting it later then holds up no commit of the file system's own journal. */
	write_journal();
	require(!fsync(journal), "fsync");
	unlock_second();
	start_culprit(write_journal, flush_journal, unlock_second);
	start_thread(commit_order, "middle");
}

static void call_followers(int count)
{
	for (int i = 0; i < count; i++)
		sem_post(&followers_wanted);
	for (int i = 0; i < count; i++)
		take(&followers_ready);
}

static void arm_chain(void)
{
	arm_culprit();
	call_followers(1);
}

PROBED static void *join_convoy(void *unused)
{
	for (;;) {
		take(&followers_wanted);
		sem_post(&followers_ready);
		lock_first();
		burn(20000);
		unlock_first();
	}
	return unused;
}

static void prepare_convoy(void)
{
	prepare_mutex();
	for (int i = 0; i < CONVOY; i++)
		start_thread(join_convoy, "waiter");
}

static void arm_convoy(void)
{
	arm_culprit();
	call_followers(CONVOY);
}

PROBED static void lock_in_reverse(void)
{
	lock_first();
	unlock_first();
}

static void prepare_deadlock(void)
{
	start_culprit(lock_second, lock_in_reverse, NULL);
}

PROBED static void on_deadlock(void)
{
	lock_first();
	set_culprit_off();
	lock_second();
	unlock_first();
}
