// Uses a little of all that the loader keeps for a guest.
#include <dlfcn.h>
#include <pthread.h>

#include <stdexcept>
#include <string>

namespace {

thread_local std::string text(100, 'x');
// glibc takes static TLS back only from the top, so overlapping loads use it up unless the
// accesses can be rewritten.
#ifdef __x86_64__
[[gnu::tls_model("initial-exec")]]
#endif
thread_local int calls = 1;

}  // namespace

extern "C" void use_and_throw() {
  pthread_key_t key{};
  if (pthread_key_create(&key, nullptr) != 0 || pthread_setspecific(key, &key) != 0) return;
  if (calls++ > 0 && dlsym(RTLD_DEFAULT, "use_and_throw") != nullptr) {
    throw std::runtime_error(text);
  }
}
