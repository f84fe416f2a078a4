/* Gives many copies of the system's SQLite separate global state, then tries that with dlmopen().
 *
 *   cc sqlite_copies.c $(pkg-config --cflags --libs elfspace) -o sqlite-copies
 *   ./sqlite-copies [COPIES]
 */
#include <elfspace/dlfcn.h>

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static const char sqlite[] = "libsqlite3.so.0";

/* SQLite's heap limit is a global variable. This sets it, unless `limit` is negative, and returns
 * what it was. */
static int64_t heap_limit(void* copy, int64_t limit) {
  int64_t (*call)(int64_t) = (int64_t (*)(int64_t))custom_dlsym(copy, "sqlite3_soft_heap_limit64");
  if (!call) {
    fprintf(stderr, "%s\n", custom_dlerror());
    exit(EXIT_FAILURE);
  }
  return call(limit);
}

static int64_t limit_for(long copy) { return (copy + 1) * 1000000; }

/* Opens up to `wanted` copies into `copies`, gives each a limit of its own, reads the limits back
 * and closes the copies. Returns how many kept their own. */
static long try_loader(const char* name, void* (*open)(Lmid_t, const char*, int),
                       char* (*error)(void), void** copies, long wanted) {
  long opened = 0;
  while (opened < wanted && (copies[opened] = open(LM_ID_NEWLM, sqlite, RTLD_NOW))) opened++;
  if (opened < wanted) printf("%-9s stopped at copy %ld: %s\n", name, opened + 1, error());

  long separate = 0;
  for (long i = 0; i < opened; i++) heap_limit(copies[i], limit_for(i));
  for (long i = 0; i < opened; i++) separate += heap_limit(copies[i], -1) == limit_for(i);
  printf("%-9s %ld of %ld copies of %s have global state of their own\n", name, separate, wanted,
         sqlite);

  /* custom_dlsym() and custom_dlclose() take glibc's handles too. */
  for (long i = 0; i < opened; i++) custom_dlclose(copies[i]);
  return separate;
}

int main(int argc, char** argv) {
  const long wanted = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
  void** copies = wanted > 0 ? (void**)calloc(wanted, sizeof(void*)) : NULL;
  if (!copies) {
    fprintf(stderr, "usage: %s [COPIES]\n", argv[0]);
    return 2;
  }
  const long separate = try_loader("elfspace:", custom_dlmopen, custom_dlerror, copies, wanted);
  try_loader("dlmopen:", dlmopen, dlerror, copies, wanted);
  free((void*)copies);
  return separate == wanted ? EXIT_SUCCESS : EXIT_FAILURE;
}
