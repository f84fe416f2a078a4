# shellcheck shell=bash
# Sourced by the tests of tools, after they have built ./host and ./libplugin.so.

cp libplugin.so libhosts.so

# Usage: in_way linked|preloaded|dlopened COMMAND...
# Runs a tool, with the environment in which ./program gets libelfspace in that way.
in_way() {
  local preload=
  cp host program
  case $1 in
    linked) patchelf --add-needed "$TEST_LOADER" program ;;
    preloaded) preload=$TEST_LOADER ;;
  esac
  LD_PRELOAD=$preload "${@:2}"
}

# Usage: attach COMMAND...
# Runs a tool with, as its last argument, the id of a ./program that waits inside the guest.
attach() {
  local id input status=0
  coproc ./program wait
  input=${COPROC[1]}
  read -r id <&"${COPROC[0]}"
  "$@" "$id" || status=$?
  exec {input}>&-
  wait
  return $status
}

gdb() { command gdb -batch -nx -iex 'set debuginfod enabled off' "$@" 2>&1; }
lldb() { command lldb --batch --no-lldbinit "$@" 2>&1; }
