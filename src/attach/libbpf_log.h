/* Keeps libbpf's warnings off stderr, for use in error messages. */
#pragma once

void libbpf_log_begin(void);
/* This thread's warnings since its last libbpf_log_begin(). */
const char *libbpf_log(void);
