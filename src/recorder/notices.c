#include "recorder/notices.h"

#include <string.h>

#include "os/clock.h"

/* So that a notice usually comes before what follows from it. The rings last longer than this. */
#define PATIENCE_NS (5 * NS_PER_MS)

static void *tell_all(void *argument)
{
	struct notices *notices = argument;

	pthread_mutex_lock(&notices->lock);
	for (; notices->told < notices->count; notices->told++) {
		const char *text = notices->texts[notices->told];

		pthread_mutex_unlock(&notices->lock);
		notices->tell(notices->rule, text);
		pthread_mutex_lock(&notices->lock);
	}
	notices->is_telling = false;
	pthread_cond_broadcast(&notices->has_told);
	pthread_mutex_unlock(&notices->lock);
	return NULL;
}

static void start_telling(struct notices *notices)
{
	const struct timespec deadline = deadline_of(now_ns() + PATIENCE_NS);
	pthread_t thread;

	if (pthread_create(&thread, NULL, tell_all, notices))
		tell_all(notices);
	else
		pthread_detach(thread);
	pthread_mutex_lock(&notices->lock);
	while (notices->is_telling && !pthread_cond_clockwait(&notices->has_told, &notices->lock,
							      CLOCK_MONOTONIC, &deadline))
		continue;
	pthread_mutex_unlock(&notices->lock);
}

static void add(struct notifier *notifier, const char *text)
{
	struct notices *notices = container_of(notifier, struct notices, notifier);

	pthread_mutex_lock(&notices->lock);

	bool is_new = notices->count < MAX_NOTICES;

	for (size_t i = 0; i < notices->count; i++)
		is_new &= strcmp(notices->texts[i], text) != 0;
	if (is_new)
		notices->texts[notices->count++] = xstrdup(text);

	const bool must_start = is_new && notices->tell && !notices->is_telling;

	notices->is_telling |= must_start;
	pthread_mutex_unlock(&notices->lock);
	if (must_start)
		start_telling(notices);
}

void notices_init(struct notices *notices, void (*tell)(const struct rule *, const char *),
		  const struct rule *rule)
{
	*notices = (struct notices){.notifier = {add},
				    .tell = tell,
				    .rule = rule,
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .has_told = PTHREAD_COND_INITIALIZER};
}

void notices_flush(struct notices *notices)
{
	pthread_mutex_lock(&notices->lock);
	while (notices->is_telling)
		pthread_cond_wait(&notices->has_told, &notices->lock);
	pthread_mutex_unlock(&notices->lock);
}

void notices_free(struct notices *notices)
{
	notices_flush(notices);
	while (notices->count)
		free(notices->texts[--notices->count]);
}

const char *notices_at(struct notices *notices, size_t index)
{
	pthread_mutex_lock(&notices->lock);

	const char *text = index < notices->count ? notices->texts[index] : NULL;

	pthread_mutex_unlock(&notices->lock);
	return text;
}
