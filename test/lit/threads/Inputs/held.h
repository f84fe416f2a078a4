/* Asks why a library is still loaded. */
#ifndef ELFSPACE_TEST_HELD_H
#define ELFSPACE_TEST_HELD_H

#include "host.h"

static inline int add_reasons(const elfspace_library_info* library, void* reasons) {
  if (library->sharing == ELFSPACE_PRIVATE) *(uint32_t*)reasons |= library->held_by;
  return 0;
}

/* Whether any guest in the namespace is held for `reason`, an ELFSPACE_HELD_BY_* value. */
static inline int is_held_by(Lmid_t lmid, uint32_t reason) {
  uint32_t reasons = 0;
  CHECK(elfspace_each_library(lmid, add_reasons, &reasons) == 0);
  return (reasons & reason) != 0;
}

#endif
