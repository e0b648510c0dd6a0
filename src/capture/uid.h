/*
 * A window's name among all captures, such as "k3f9a2q-12": its capture's tag, then its id. It
 * depends only on settings that every version of a capture has, and must never change.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CAPTURE_TAG_LENGTH 7

/* Both are returned by value, so that a call can stand in a printf argument list. */
struct capture_tag {
	char text[CAPTURE_TAG_LENGTH + 1];
};

struct window_uid {
	char text[32];
};

/* NAME is the rule's, or NULL. */
struct capture_tag capture_tag_of(uint64_t started_realtime, uint64_t started_monotonic,
				  const char *name);
struct window_uid window_uid_of(struct capture_tag tag, int64_t id);
/* Whether TEXT is a uid, in either case. */
bool window_uid_parse(const char *text, struct capture_tag *tag, int64_t *id);
