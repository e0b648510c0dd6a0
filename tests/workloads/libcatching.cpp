/* A C++ plugin that throws through a function of its host, and catches beyond it. */
#include <stdexcept>

static void fail()
{
	throw std::runtime_error("from the plugin");
}

extern "C" int catch_beyond(void (*dispatch)(void (*)()))
{
	try {
		dispatch(fail);
	} catch (const std::runtime_error &) {
		return 1;
	}
	return 0;
}
