#include "faults.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/syscall.h>

/* Not from their headers, which also declare what this file defines, with other types. */
long syscall(long number, ...);
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* block);

static __thread long calls_left;
static __thread bool keep_failing;
static __thread const char* failed;
static _Atomic long blocks;

void fail_call(long nth, bool lasting) {
  calls_left = nth;
  keep_failing = lasting;
  failed = NULL;
}

const char* stop_failing(void) {
  calls_left = 0;
  keep_failing = false;
  return failed;
}

long live_heap_blocks(void) { return blocks; }

static bool fails(const char* name, int error) {
  if (calls_left > 0 && --calls_left == 0) {
    failed = name;
  } else if (!failed || !keep_failing || __builtin_strcmp(name, "munmap") == 0) {
    return false;
  }
  errno = error;
  return true;
}

static void* counted(void* block) {
  if (block) ++blocks;
  return block;
}

void* malloc(size_t size) { return fails("malloc", ENOMEM) ? NULL : counted(__libc_malloc(size)); }

void* calloc(size_t count, size_t size) {
  return fails("calloc", ENOMEM) ? NULL : counted(__libc_calloc(count, size));
}

void* realloc(void* block, size_t size) {
  if (!block) return malloc(size);
  return fails("realloc", ENOMEM) ? NULL : __libc_realloc(block, size);
}

void* aligned_alloc(size_t alignment, size_t size) {
  return fails("aligned_alloc", ENOMEM) ? NULL : counted(__libc_memalign(alignment, size));
}

int posix_memalign(void** block, size_t alignment, size_t size) {
  *block = aligned_alloc(alignment, size);
  return *block ? 0 : ENOMEM;
}

void free(void* block) {
  if (block) --blocks;
  __libc_free(block);
}

/* Defines `name`, and its large-file alias, with up to six arguments in registers: a to f. */
#define SYSTEM_CALL(name, error, ...)                                                 \
  long failing_##name(long a, long b, long c, long d, long e, long f) __asm__(#name); \
  long failing_##name(long a, long b, long c, long d, long e, long f) {               \
    return fails(#name, error) ? -1 : syscall(__VA_ARGS__);                           \
  }                                                                                   \
  __typeof__(failing_##name) large_##name __asm__(#name "64") __attribute__((alias(#name)));

SYSTEM_CALL(open, EMFILE, SYS_openat, AT_FDCWD, a, b, c)
SYSTEM_CALL(memfd_create, ENFILE, SYS_memfd_create, a, b)
SYSTEM_CALL(fstat, EIO, SYS_fstat, a, b)
SYSTEM_CALL(stat, ENOMEM, SYS_newfstatat, AT_FDCWD, a, b, 0)
SYSTEM_CALL(access, ENOMEM, SYS_faccessat, AT_FDCWD, a, b)
SYSTEM_CALL(readlink, ENOMEM, SYS_readlinkat, AT_FDCWD, a, b, c)
SYSTEM_CALL(read, EIO, SYS_read, a, b, c)
SYSTEM_CALL(pread, EIO, SYS_pread64, a, b, c, d)
SYSTEM_CALL(write, ENOSPC, SYS_write, a, b, c)
SYSTEM_CALL(mmap, ENOMEM, SYS_mmap, a, b, c, d, e, f)
SYSTEM_CALL(munmap, ENOMEM, SYS_munmap, a, b)
SYSTEM_CALL(mprotect, ENOMEM, SYS_mprotect, a, b, c)
SYSTEM_CALL(madvise, ENOMEM, SYS_madvise, a, b, c)
