/* Interposes the allocator and the system calls of a load, to fail one and to count what is live.
 */
#ifndef ELFSPACE_TEST_FAULTS_H
#define ELFSPACE_TEST_FAULTS_H

#include <stdbool.h>

/* Fails the calling thread's `nth` call from now. With `lasting`, so does every later one but
 * munmap(), without which nothing could be given back. */
void fail_call(long nth, bool lasting);

/* Returns the name of the first call that was failed, or null if there were not that many. */
const char* stop_failing(void);

long live_heap_blocks(void);

#endif
