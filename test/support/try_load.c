/* Usage: try-load PATH...
 * Loads and closes each library in turn, and prints "loaded PATH", or the error's code and text. */
#include "host.h"

#define NAME(code) [ELFSPACE_ERROR_##code] = #code
static const char* const names[] = {
    NAME(ARGUMENT),       NAME(NOT_FOUND), NAME(ACCESS),      NAME(NOT_A_LIBRARY),
    NAME(WRONG_MACHINE),  NAME(DAMAGED),   NAME(UNSUPPORTED), NAME(MISSING_VERSION),
    NAME(MISSING_SYMBOL), NAME(LIMIT),     NAME(RESOURCE),    NAME(HOST),
    NAME(CONSTRUCTOR),
};

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    void* library = custom_dlopen(argv[i], RTLD_NOW);
    if (library) {
      printf("loaded %s\n", argv[i]);
      must_close(library);
    } else {
      const char* message = custom_dlerror();
      CHECK(message && elfspace_last_error() != ELFSPACE_OK);
      printf("%s %s\n", names[elfspace_last_error()], message);
    }
    fflush(stdout);
  }
}
