// What the loader keeps for each thread that has met a guest, and the end of such a thread.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "base/hold.h"
#include "base/list.h"
#include "base/lock.h"
#include "tls/arena.h"

namespace elfspace::tls {

struct KeyValue {
  void* value = nullptr;
  bool checked = false;  // the key is known to exist
};

struct PendingDestructor {
  void (*function)(void*);
  void* object;
  Holdable* library;
};

using BlockTable = std::vector<std::byte*, ArenaAllocator<std::byte*>>;

// The thread reads its own `blocks` and `key_values` freely. It resizes the first under the TlsLock
// and the second under the state lock, under which others clear the entries of a library or key
// that is going, and so is not in use.
struct Thread {
  Owner owner = Owner::this_thread();
  ListLink<Thread> link;

  BlockTable blocks;
  // Kept, because a signal handler may outgrow one while the code that it interrupted reads it.
  // Each is at least four times the size of the one before.
  std::array<BlockTable, 10> outgrown_blocks;
  std::vector<KeyValue> key_values;

  std::vector<PendingDestructor> destructors;  // oldest first
  size_t destructor_turns = 0;                 // calls that glibc still owes; see destructors.cc

  // The libraries that started the thread and supplied its start routine.
  std::array<Holdable*, 2> started_by{};
  unsigned exit_rounds = 0;
};

using ThreadList = List<Thread, &Thread::link>;
// Threads join it under the TlsLock, and leave it under both locks, so either lock allows a walk.
ThreadList& all_threads();

// Takes the real key that tells of a thread's end. An early key is one that needs no malloc().
void prepare_threads();

extern __thread Thread* this_thread_if_known;

// Makes the record at the first call, which takes the TlsLock. Throws std::bad_alloc.
Thread& this_thread();

// The record of a thread that a guest is about to start, which holds these libraries already.
struct RetireThread {
  void operator()(Thread* thread) const;
};
using PreparedThread = std::unique_ptr<Thread, RetireThread>;
PreparedThread prepare_thread(Holdable& creator, Holdable& routine);

// Makes it the calling thread's.
void adopt(PreparedThread prepared);

// In a forked child, lets go of what the threads that did not come along were holding.
void bury_lost_threads();

}  // namespace elfspace::tls
