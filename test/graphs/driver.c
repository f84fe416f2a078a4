/* Carries out the script on standard input, and prints all that it sees. A line is one of:
 *
 *   open SLOT PATH FLAGS
 *   close SLOT
 *   call SLOT NAME VERSION   prints the string that a function returns; "-" is no version
 *   read SLOT NAME VERSION   prints the string that a variable holds
 *
 * Slot 0 is opened first, and starts the namespace. To match that, glibc opens it RTLD_GLOBAL. */
#include "host.h"

static void* slots[64];

/* When glibc unloads anything, each library that stays and was never opened itself gets a scope of
 * just its direct dependencies, and keeps that if it is opened later. So those are left alone. */
enum State { kNeverOpened, kOpened, kCutShort };
static enum State states[10];

static int number_of(const char* path) {
  const char* name = strrchr(path, '/');
  return name && strlen(name) == strlen("/lib0.so") ? name[4] - '0' : -1;
}

static int note_loaded(struct dl_phdr_info* info, size_t size, void* bits) {
  (void)size;
  if (number_of(info->dlpi_name) >= 0) *(unsigned*)bits |= 1U << number_of(info->dlpi_name);
  return 0;
}

static void close_slot(int slot) {
  unsigned before = 0;
  unsigned after = 0;
  DL(dl_iterate_phdr)(note_loaded, &before);
  must_close(slots[slot]);
  DL(dl_iterate_phdr)(note_loaded, &after);
  for (int i = 0; i < 10 && before != after; ++i) {
    if (!(after >> i & 1)) {
      states[i] = kNeverOpened;
    } else if (states[i] == kNeverOpened) {
      states[i] = kCutShort;
    }
  }
}

static void open_slot(int slot, const char* path, int flags) {
  if (states[number_of(path)] == kCutShort) return;
  slots[slot] =
      slot == 0 ? DL(dlopen)(path, flags | RTLD_GLOBAL) : open_beside(slots[0], path, flags);
  puts(slots[slot] ? "opened" : "refused");
  if (!slots[0]) exit(0);
  if (slots[slot]) states[number_of(path)] = kOpened;
}

static void show(void* handle, const char* verb, const char* name, const char* version) {
  void* address = *version == '-' ? DL(dlsym)(handle, name) : DL(dlvsym)(handle, name, version);
  if (!address) {
    puts("undefined");
  } else {
    puts(strcmp(verb, "call") == 0 ? ((const char* (*)(void))address)() : address);
  }
}

int main(void) {
  setvbuf(stdout, NULL, _IONBF, 0);
  char line[128];
  while (fgets(line, sizeof line, stdin)) {
    printf("> %s", line);
    const char* verb = strtok(line, " \n");
    const int slot = (int)strtol(strtok(NULL, " \n"), NULL, 10);
    const char* name = strtok(NULL, " \n");
    const char* detail = strtok(NULL, " \n");
    if (strcmp(verb, "open") == 0) {
      open_slot(slot, name, (int)strtol(detail, NULL, 10));
    } else if (!slots[slot]) {
      puts("not open");
    } else if (strcmp(verb, "close") == 0) {
      close_slot(slot);
    } else {
      show(slots[slot], verb, name, detail);
    }
  }
  puts("exit");
}
