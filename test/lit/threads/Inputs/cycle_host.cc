// Usage: host CYCLES [flat]
// Four threads share CYCLES rounds of load, TLS, throw and unload, after a warm-up. With "flat",
// the heap, the mappings and the descriptors must not have grown.
#include <dirent.h>
#include <malloc.h>

#include <array>
#include <stdexcept>

#include "host.h"
#include "workers.h"

namespace {

constexpr int kThreads = 4;
int cycles_each;

void* cycle(void* /*unused*/) {
  for (int i = 0; i < cycles_each; ++i) {
    void* library = must_open("./libguest.so");
    try {
      SYMBOL(void (*)(), library, "use_and_throw")();
      CHECK(false);
    } catch (const std::runtime_error& error) {
      CHECK(strlen(error.what()) == 100);
    }
    must_close(library);
  }
  return nullptr;
}

struct Usage {
  long heap, pages, descriptors;
};

Usage usage_after(int cycles) {
  cycles_each = cycles / kThreads;
  std::array<pthread_t, kThreads> threads{};
  for (pthread_t& thread : threads) thread = start_thread(cycle, nullptr);
  for (const pthread_t thread : threads) join_thread(thread);
  CHECK(count_mappings("libguest.so") == 0);

  const struct mallinfo2 heap = mallinfo2();
  Usage usage{static_cast<long>(heap.uordblks + heap.hblkhd), 0, 0};
  FILE* sizes = fopen("/proc/self/statm", "re");
  CHECK(sizes && fscanf(sizes, "%ld", &usage.pages) == 1);
  fclose(sizes);
  DIR* descriptors = opendir("/proc/self/fd");
  CHECK(descriptors);
  while (readdir(descriptors) != nullptr) ++usage.descriptors;
  closedir(descriptors);
  return usage;
}

}  // namespace

int main(int argc, char** argv) {
  mallopt(M_ARENA_MAX, 1);  // a new arena would look like 64 MiB of growth
  const Usage before = usage_after(200);
  const Usage after = usage_after(atoi(argv[1]));
  fprintf(stderr, "growth: %ld bytes of heap, %ld pages, %ld descriptors\n",
          after.heap - before.heap, after.pages - before.pages,
          after.descriptors - before.descriptors);
  if (argc == 2) return 0;
  // Tables keep the size of their busiest moment, which the warm-up may not have reached.
  CHECK(after.heap - before.heap < 32768 && after.pages - before.pages < 256);
  CHECK(after.descriptors - before.descriptors <= kThreads);
}
