#include "cli/user.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/log.h"

static unsigned int sudo_id(const char *variable)
{
	const char *text = getenv(variable);

	return text && !geteuid() ? strtoul(text, NULL, 10) : -1U;
}

struct owner sudo_owner(void)
{
	return (struct owner){sudo_id("SUDO_UID"), sudo_id("SUDO_GID")};
}

bool terminal_can_draw(int fd)
{
	return isatty(fd) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}

size_t terminal_width(int fd)
{
	struct winsize size;

	return ioctl(fd, TIOCGWINSZ, &size) ? 0 : size.ws_col;
}

bool wants_colour(int fd)
{
	return terminal_can_draw(fd) && !*(getenv("NO_COLOR") ?: "");
}

bool stdout_wants_colour(void)
{
	return wants_colour(STDOUT_FILENO);
}

int stdout_finish(struct error *error)
{
	return fflush(stdout) || ferror(stdout) ? error_errno(error, "cannot write") : 0;
}

int complain(int status, const struct error *error)
{
	fflush(stdout);
	log_line(NULL, "%s", error->text);
	return status;
}
