/* The protocol of sd_notify(3). Debian has no static libsystemd, and systemd keeps it stable. */
#pragma once

#include <stdint.h>

/* Sends lines such as "READY=1". It does nothing unless a service manager is listening. */
__attribute__((format(printf, 1, 2))) void service_manager_notify(const char *format, ...);

/* How long the manager waits for "WATCHDOG=1" from this process; 0 if it does not. */
uint64_t service_manager_watchdog_ns(void);
