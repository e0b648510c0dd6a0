/* What libraries refer to, perfgate never uses, and one static file cannot hold. */
#include <stddef.h>

/*
 * libmicrohttpd starts and stops GnuTLS even if it serves only plain HTTP, as the daemon does.
 * GnuTLS needs p11-kit, which cannot be linked statically.
 */
int gnutls_global_init(void);
void gnutls_global_deinit(void);

int gnutls_global_init(void)
{
	return 0;
}

void gnutls_global_deinit(void)
{
}

/* SQLite's extensions and libtraceevent's plugins would need the glibc that they were built with.
 */
void *refuse_dlopen(const char *path, int flags);

void *refuse_dlopen(const char *path, int flags)
{
	(void)path, (void)flags;
	return NULL;
}
