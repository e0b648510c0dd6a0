/* Messages on stderr, from any thread. They are escaped, so they may quote a profiled program. */
#pragma once

/* RULE is the name of the rule that the message is about, or NULL. */
void log_line(const char *rule, const char *format, ...) __attribute__((format(printf, 2, 3)));
