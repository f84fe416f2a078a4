#ifndef ELFSPACE_TEST_HOOKS_H
#define ELFSPACE_TEST_HOOKS_H

/* Each may be null. */
struct Hooks {
  void (*relocating)(void);
  void (*constructing)(void);
  void (*finalising)(void);
};

#endif
