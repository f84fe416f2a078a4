/* Lets a host put code of its own into a load: this library is opened first, and hooked.c, which
 * needs it, calls back while it is relocated, constructed and finalised. */
#include "hooks.h"

struct Hooks hooks;
