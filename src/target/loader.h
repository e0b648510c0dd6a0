/* Finds programs and libraries where the shell, the kernel and ld.so would, without running any. */
#pragma once

#include "target/process_files.h"

/* Follows "#!" lines and needed libraries as the kernel and ld.so will, but runs nothing. */
int process_files_predict(const char *command, struct process_files *process);
/* The path of the library or program with that short name, in the root of PID; or NULL. */
char *find_installed(pid_t pid, const char *name);
/* The same for a name in a SEC(), where LD_LIBRARY_PATH comes first. */
char *find_as_libbpf_does(const char *name);
