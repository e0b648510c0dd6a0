#include "recorder/notices.h"

#include <string.h>

static void add(struct notifier *notifier, const char *text)
{
	struct notices *notices = container_of(notifier, struct notices, notifier);

	pthread_mutex_lock(&notices->lock);

	bool is_new = notices->count < MAX_NOTICES;

	for (size_t i = 0; i < notices->count; i++)
		is_new &= strcmp(notices->texts[i], text) != 0;
	if (is_new)
		notices->texts[notices->count++] = xstrdup(text);
	pthread_mutex_unlock(&notices->lock);
	if (is_new && notices->tell)
		notices->tell(notices->rule, text);
}

void notices_init(struct notices *notices, void (*tell)(const struct rule *, const char *),
		  const struct rule *rule)
{
	*notices = (struct notices){
		.notifier = {add}, .tell = tell, .rule = rule, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void notices_free(struct notices *notices)
{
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
