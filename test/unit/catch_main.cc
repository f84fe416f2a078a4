// Catch2 version 2 has no library: its implementation is compiled here, once.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
