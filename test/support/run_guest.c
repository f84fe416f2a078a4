/* Usage: run-guest LIBRARY [ARGUMENT...]
 * The host for tests that are all in the guest: calls the library's guest_main() and closes it. */
#include "host.h"

int main(int argc, char** argv) {
  CHECK(argc >= 2);
  void* library = must_open(argv[1]);
  const int status = SYMBOL(int (*)(int, char**), library, "guest_main")(argc - 1, argv + 1);
  must_close(library);
  return status;
}
