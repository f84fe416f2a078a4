#include "tls/thread.h"

#include <pthread.h>

#include <climits>
#include <optional>

#include "arch/arch.h"
#include "tls/blocks.h"
#include "tls/keys.h"

extern "C" [[gnu::weak]] void __tsan_init();

namespace elfspace::tls {

__thread Thread* this_thread_if_known;

namespace {

constinit ThreadList threads;
constinit std::optional<pthread_key_t> exit_key;

// Letting go may run finalisers, and they may use thread-locals, so the blocks go last.
void retire(Thread* thread) {
  for (Holdable*& library : thread->started_by) {
    if (library != nullptr) std::exchange(library, nullptr)->release(Hold::thread);
  }
  // Registered too late to be run, as they would be under glibc.
  while (!thread->destructors.empty()) {
    Holdable* library = thread->destructors.back().library;
    thread->destructors.pop_back();
    library->release(Hold::destructor);
  }
  const StateLock lock;
  thread->key_values = std::vector<KeyValue>{};
  thread->destructors = std::vector<PendingDestructor>{};
  const TlsLock tls_lock;
  threads.remove(*thread);
  if (thread == this_thread_if_known) {
    this_thread_if_known = nullptr;
    arch::elfspace_tls_blocks = {};
  }
  free_blocks(*thread);
  std::destroy_at(thread);
  deallocate(thread, sizeof(Thread), alignof(Thread));
}

Thread& add_thread() {
  auto* thread = new (allocate(sizeof(Thread), alignof(Thread))) Thread;
  threads.add(*thread);
  return *thread;
}

// glibc calls key destructors in up to four rounds, and any of them may use a guest's
// thread-locals. So ours sets its key again until the last round, which is the third under
// ThreadSanitizer, as that forgets the thread in the fourth.
void on_thread_exit(void* record) {
  auto* thread = static_cast<Thread*>(record);
  const unsigned last_round = PTHREAD_DESTRUCTOR_ITERATIONS - (&__tsan_init != nullptr ? 1 : 0);
  run_key_destructors(*thread);
  if (++thread->exit_rounds < last_round && exit_key &&
      pthread_setspecific(*exit_key, thread) == 0) {
    return;
  }
  while (thread->exit_rounds++ < PTHREAD_DESTRUCTOR_ITERATIONS) run_key_destructors(*thread);
  retire(thread);
}

// Without a key, because the host had used them up, the thread's end goes unnoticed.
void attach(Thread& thread) {
  if (exit_key) pthread_setspecific(*exit_key, &thread);
  thread.owner = Owner::this_thread();
  this_thread_if_known = &thread;
}

Thread* take_lost_thread() {
  const TlsLock lock;
  for (Thread* thread : threads) {
    if (thread->owner.alive()) continue;
    thread->owner = Owner::this_thread();
    return thread;
  }
  return nullptr;
}

}  // namespace

ThreadList& all_threads() { return threads; }

void prepare_threads() {
  const StateLock lock;
  if (pthread_key_t key{}; !exit_key && pthread_key_create(&key, on_thread_exit) == 0)
    exit_key = key;
}

Thread& this_thread() {
  if (this_thread_if_known != nullptr) return *this_thread_if_known;
  const TlsLock lock;
  if (this_thread_if_known == nullptr) attach(add_thread());
  return *this_thread_if_known;
}

void RetireThread::operator()(Thread* thread) const { retire(thread); }

PreparedThread prepare_thread(Holdable& creator, Holdable& routine) {
  PreparedThread thread;
  {
    const TlsLock lock;
    thread.reset(&add_thread());
  }
  thread->started_by[0] = &creator;
  if (&routine != &creator) thread->started_by[1] = &routine;
  for (Holdable* library : thread->started_by) {
    if (library != nullptr) library->hold(Hold::thread);
  }
  return thread;
}

void adopt(PreparedThread prepared) {
  const TlsLock lock;
  if (this_thread_if_known == nullptr) return attach(*prepared.release());
  // A signal handler has made a record already.
  this_thread_if_known->started_by = std::exchange(prepared->started_by, {});
}

void bury_lost_threads() {
  if (fork_count() == 0) return;
  while (Thread* thread = take_lost_thread()) retire(thread);
}

}  // namespace elfspace::tls
