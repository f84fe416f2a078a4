#include <elfspace/elfspace.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <type_traits>

#include "catch.hpp"

namespace {

using elfspace::Library;
using elfspace::Namespace;

constexpr const char* plugin = FIXTURE_FOLDER "/libplugin.so";

static_assert(!std::is_copy_constructible_v<Library> && !std::is_copy_constructible_v<Namespace>);
static_assert(std::is_nothrow_move_constructible_v<Library> &&
              std::is_nothrow_move_assignable_v<Namespace>);

std::string contents_of(const char* path) {
  std::ifstream file{path, std::ios::binary};
  return {std::istreambuf_iterator<char>{file}, {}};
}

bool plugin_is_mapped() {
  return contents_of("/proc/self/maps").find("/libplugin.so") != std::string::npos;
}

template <class Action>
elfspace::Error error_of(Action action) {
  try {
    static_cast<void>(action());
  } catch (const elfspace::Error& error) {
    return error;
  }
  return {ELFSPACE_OK, "no error"};
}

bool mentions(const elfspace::Error& error, std::string_view text) {
  return std::string_view{error.what()}.find(text) != std::string_view::npos;
}

int add(const Library& library, int amount) { return library.symbol<int(int)>("add")(amount); }

}  // namespace

TEST_CASE("each Library is a copy of its own, and unloads with its owner") {
  {
    const Library first{plugin};
    const Library second{plugin};
    CHECK(add(first, 1) == 1);
    CHECK(add(second, 10) == 10);
    CHECK(*first.symbol<const int>("total") == 1);
    CHECK(first.lmid() != second.lmid());
    CHECK(plugin_is_mapped());
  }
  CHECK_FALSE(plugin_is_mapped());
}

TEST_CASE("moving a Library moves the duty to close it") {
  Library owner{plugin};
  add(owner, 5);
  Library heir = Library::adopt(owner.release());
  owner = std::move(heir);
  CHECK(add(owner, 0) == 5);
  owner = Library{};
  CHECK_FALSE(plugin_is_mapped());
}

TEST_CASE("a closed Library throws, and does not answer with the host's symbols") {
  Library library{plugin};
  library.close();
  CHECK_FALSE(library);
  CHECK(error_of([&] { return library.find<void>("puts"); }).code() == ELFSPACE_ERROR_ARGUMENT);
}

TEST_CASE("an Error carries the code and the message") {
  const auto absent = error_of([] { return Library{"libabsent.so"}; });
  CHECK(absent.code() == ELFSPACE_ERROR_NOT_FOUND);
  CHECK(mentions(absent, "libabsent.so"));

  const Library library{plugin};
  const auto undefined = error_of([&] { return library.symbol<int>("absent"); });
  CHECK(undefined.code() == ELFSPACE_ERROR_MISSING_SYMBOL);
  CHECK(mentions(undefined, "absent"));
  CHECK(mentions(error_of([&] { return library.symbol<void>("puts", "NO_SUCH"); }), "NO_SUCH"));
}

TEST_CASE("find gives null for a missing symbol, and leaves no error behind") {
  const Library library{plugin};
  CHECK(library.find<int>("total") == library.symbol<int>("total"));
  CHECK(library.find<int>("absent") == nullptr);
  CHECK(custom_dlerror() == nullptr);
}

TEST_CASE("a guest's exception outlives the Library that it unwound past") {
  std::exception_ptr kept;
  try {
    const Library library{plugin};
    library.symbol<void()>("refuse")();
  } catch (const std::exception& error) {
    CHECK(error.what() == std::string{"refused by the plugin"});
    kept = std::current_exception();
  }
  CHECK_THROWS_WITH(std::rethrow_exception(kept), "refused by the plugin");
  kept = nullptr;
  CHECK_FALSE(plugin_is_mapped());
}

TEST_CASE("a namespace lasts until its last owner has gone") {
  int unloaded = 0;
  Namespace space{{.on_unloaded = [&] { ++unloaded; }}};
  Library library = space.open(plugin);
  CHECK(space.open(plugin).handle() == library.handle());
  CHECK(space.symbol<int>("total") == library.symbol<int>("total"));
  space.close();
  CHECK(add(library, 2) == 2);
  CHECK(unloaded == 0);
  library.close();
  CHECK(unloaded == 1);
}

TEST_CASE("search paths, overrides and links reach the loader") {
  const Namespace common{{
      .search_paths = {"/absent", FIXTURE_FOLDER},
      .overrides = {{"supplied_by_others", reinterpret_cast<void*>(+[] { return 7; })}},
  }};
  const Library original = common.open("libplugin.so");
  CHECK(original.symbol<int()>("call_supplied")() == 7);

  const Namespace linked{{.links = {{common.lmid(), {"libplugin.so"}}}}};
  CHECK(linked.open("libplugin.so").symbol<int>("total") == original.symbol<int>("total"));
}

TEST_CASE("a library loads from a descriptor and from memory") {
  const int fd = open(plugin, O_RDONLY | O_CLOEXEC);
  const Library from_fd = Namespace{}.open_fd(fd);
  CHECK(close(fd) == 0);
  CHECK(add(from_fd, 1) == 1);

  const std::string bytes = contents_of(plugin);
  CHECK(add(Namespace{}.open_memory(bytes.data(), bytes.size()), 2) == 2);
  CHECK(mentions(error_of([&] { return Namespace{}.open_memory(bytes.data(), 100, "cut short"); }),
                 "cut short"));
}

TEST_CASE("inspection lists a namespace and its libraries") {
  const Library library{plugin};
  CHECK(std::ranges::count(elfspace::namespaces(), library.lmid(),
                           &elfspace::NamespaceInfo::lmid) == 1);

  const auto libraries = elfspace::libraries(library.lmid());
  REQUIRE(libraries.size() > 1);
  CHECK(libraries[0].path == plugin);
  CHECK(libraries[0].sharing == ELFSPACE_PRIVATE);
  CHECK((libraries[0].held_by & ELFSPACE_HELD_BY_HANDLE) != 0);
  CHECK(libraries[1].sharing == ELFSPACE_SHARED_RUNTIME);
  CHECK(libraries[1].needed_by == plugin);

  CHECK(error_of([] { return elfspace::libraries(1 << 30); }).code() == ELFSPACE_ERROR_ARGUMENT);
}

TEST_CASE("a Trace hears the events that it asked for, while it lives") {
  std::vector<std::string> constructed;
  {
    const elfspace::Trace trace{ELFSPACE_EVENT_INIT,
                                [&](const auto& event) { constructed.emplace_back(event.path); }};
    const Library heard{plugin};
  }
  const Library unheard{plugin};
  CHECK(constructed == std::vector<std::string>{plugin});
}

TEST_CASE("a dry run says whether a library would load") {
  std::vector<elfspace_error> errors;
  const auto note = [&](const elfspace::Event& event) { errors.push_back(event.error); };
  CHECK(elfspace::dry_run("libplugin.so", ELFSPACE_EVENT_ERROR, note,
                          {.search_paths = {FIXTURE_FOLDER}}));
  CHECK_FALSE(elfspace::dry_run("libplugin.so", ELFSPACE_EVENT_ERROR, note));
  CHECK(errors == std::vector{ELFSPACE_ERROR_NOT_FOUND});
}
