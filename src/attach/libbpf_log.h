/* Keeps libbpf's warnings off stderr, for use in error messages. */
#pragma once

void libbpf_log_begin(void);
/* Adds a warning, as libbpf would. */
void libbpf_log_add(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* This thread's warnings since its last libbpf_log_begin(). */
const char *libbpf_log(void);
