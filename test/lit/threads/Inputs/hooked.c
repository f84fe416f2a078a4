/* Calls the hooks of hooks.c. */
#include "hooks.h"

extern struct Hooks hooks;
static int constructions;
static __thread int per_thread = 5;

static int count(void) { return constructions; }

static int (*resolve(void))(void) {
  if (hooks.relocating) hooks.relocating();
  return count;
}

static int count_by_ifunc(void) __attribute__((ifunc("resolve")));

int constructed(void) { return count_by_ifunc(); }
int touch_tls(void) { return per_thread++; }

__attribute__((constructor)) static void construct(void) {
  if (hooks.constructing) hooks.constructing();
  ++constructions;
}

__attribute__((destructor)) static void finalise(void) {
  if (hooks.finalising) hooks.finalising();
}
