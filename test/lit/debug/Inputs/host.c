/* Usage: host scale|crash|wait|spin|overrun
 * Has ./libplugin.so do one thing for a tool to see. */
#include "host.h"

#include <sys/prctl.h>
#include <unistd.h>

__thread int host_variable = 11;

static void all_closed(void) {}

/* Says that it is ready to be attached to, and lives until its input ends. */
static void wait_for_debugger(void) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  dprintf(STDOUT_FILENO, "%d\n", getpid());
  for (char byte; read(STDIN_FILENO, &byte, 1) != 0;) continue;
}

static void scale_in_each_copy(void* first) {
  SYMBOL(int (*)(int), first, "scale")(1);
  void* second = must_open("./libplugin.so");
  SYMBOL(int (*)(int), second, "scale")(2);
  void* by_glibc = dlopen("./libhosts.so", RTLD_NOW);
  ((int (*)(int))dlsym(by_glibc, "scale"))(3);
  must_close(second);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  void* plugin = must_open("./libplugin.so");
  int (*crash)(const int*) = SYMBOL(int (*)(const int*), plugin, "crash");
  if (strcmp(argv[1], "scale") == 0) scale_in_each_copy(plugin);
  if (strcmp(argv[1], "crash") == 0) crash(NULL);
  if (strcmp(argv[1], "spin") == 0) SYMBOL(void (*)(void), plugin, "spin")();
  if (strcmp(argv[1], "wait") == 0) {
    SYMBOL(void (*)(void (*)(void)), plugin, "call_back")(wait_for_debugger);
  }
  if (strcmp(argv[1], "overrun") == 0) {
    int* block = calloc(1, sizeof *block);
    crash(block + 1);
    free(block);
  }
  must_close(plugin);
  all_closed();
}
