/* The guest that the tools look at. The tests name its line numbers. */
#include <stddef.h>

static int level = 3;

__attribute__((constructor)) static void start_plugin(void) { level += 4; }

int scale(int factor) {
  level *= factor;
  return level;
}

int crash(const int* pointer) { return *pointer; }

void call_back(void (*callback)(void)) { callback(); }

void spin(void) {
  for (volatile size_t i = 0; i < 50000000; ++i) continue;
}
