/* Shorthand for the tests of namespace options, in C. */
#ifndef ELFSPACE_TEST_NAMESPACES_H
#define ELFSPACE_TEST_NAMESPACES_H

#include "host.h"

/* A list of strings that ends with null. */
#define LIST(...) ((const char* const[]){__VA_ARGS__, NULL})

/* The handle of a new namespace with these members of elfspace_options. */
#define NAMESPACE(...) \
  MUST(elfspace_create_namespace(&(elfspace_options){sizeof(elfspace_options), __VA_ARGS__}))

/* Whether the latest call failed with `code`, and a message that contains `text`. */
static inline int failed_with(elfspace_error code, const char* text) {
  const elfspace_error actual = elfspace_last_error();
  const char* message = custom_dlerror();
  printf("error %d: %s\n", (int)actual, message ? message : "(none)");
  return actual == code && message && strstr(message, text);
}

static inline void* must_open_in(void* space, const char* path) {
  return MUST(open_beside(space, path, RTLD_NOW));
}

static inline int copy_if_named(const elfspace_library_info* info, void* data) {
  elfspace_library_info* wanted = (elfspace_library_info*)data;
  if (!strstr(info->path, wanted->name)) return 0;
  *wanted = *info;
  return 1;
}

/* The record of the library in `space` whose path contains `name`. Its strings are not valid. */
static inline elfspace_library_info library_in(void* space, const char* name) {
  elfspace_library_info info = {.name = name};
  CHECK(elfspace_each_library(namespace_of(space), copy_if_named, &info) == 1);
  return info;
}

#endif
