/* What a recording tells its user, beside the measurements. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* Starts a notice that the rule may not measure what the user thinks. Reports lead with those. */
#define NOTICE_CAUTION "caution: "

static inline bool is_caution(const char *notice)
{
	return !strncmp(notice, NOTICE_CAUTION, strlen(NOTICE_CAUTION));
}

/* Where a recording's parts send their notices, from any thread. Embed it. */
struct notifier {
	void (*notify)(struct notifier *notifier, const char *text);
};

void notify(struct notifier *notifier, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
