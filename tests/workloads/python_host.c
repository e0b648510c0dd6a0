/* Usage: python_host LIBPYTHON ARGUMENT...   Loads the library only after a while, and runs it. */
#include <dlfcn.h>

#include "workload.h"

int main(int argc, char **argv)
{
	wait_for_go();

	void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
	int (*run)(int, char **) = library ? dlsym(library, "Py_BytesMain") : NULL;

	if (!run) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	return run(argc - 1, argv + 1);
}
