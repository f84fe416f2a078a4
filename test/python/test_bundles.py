"""Bundles of built-in and frozen modules."""

import sys

import pytest
from support import extension

from elfspace import Bundle, Group, Interpreter, InterpreterError, build_bundle


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp('a "quoted" bundle')
    (folder / "pkg/plain").mkdir(parents=True)
    (folder / "pkg/__init__.py").write_text("from ._C import value")
    (folder / "pkg/plain/leaf.py").write_text("from .. import value as count")
    (folder / "extra.py").write_text("")
    (folder / "c.c").write_text(extension("_C", "PyLong_FromLong(++n)", "static int n;"))
    groups = {
        "core": Group(frozen=[folder / "pkg"], builtins=["pkg._C"]),
        "extras": Group(frozen=[folder / "extra.py"]),
    }
    return build_bundle(folder / "app.so", "My_App", "1.2", groups, sources=[folder / "c.c"])


@pytest.fixture
def by_hand(library):
    def build(builtins="", frozen="", python=sys.hexversion):
        return library(
            "hand.so",
            f"""
            #include <elfspace/bundle.h>
            static void* init(void) {{ return 0; }}
            static const elfspace_builtin builtins[] = {{{builtins} {{0}}}};
            static const elfspace_frozen frozen[] = {{{frozen} {{0}}}};
            static const elfspace_group groups[] = {{{{"all", builtins, frozen}}, {{0}}}};
            ELFSPACE_BUNDLE("hand", "1", {python}, groups);
            """,
        )

    return build


def test_each_interpreter_has_its_own_copy_from_a_file_or_from_memory(app):
    with Interpreter(bundles=[app]) as first:
        with Interpreter(bundles=[Bundle(app.read_bytes())]) as second:
            assert [first.call("pkg:value"), first.call("pkg.plain.leaf:count")] == [1, 2]
            assert second.call("pkg._C:value") == 1
            assert second.eval("__import__('pkg')._C.__name__") == "pkg._C"
            assert second.eval("__import__('pkg').__path__") == []


def test_metadata_has_the_bundles_name_and_version(app):
    with Interpreter(bundles=[app]) as guest:
        assert guest.call("importlib.metadata:version", "my-app") == "1.2"
        guest.exec("from importlib.metadata import distributions")
        assert "My_App" in guest.eval("[each.name for each in distributions()]")
        with pytest.raises(ModuleNotFoundError):
            guest.call("importlib.metadata:version", "not-my-app")


def test_a_predicate_leaves_groups_out(app):
    with Interpreter(bundles=[Bundle(app, lambda group: group != "extras")]) as guest:
        guest.exec("import pkg")
        with pytest.raises(ModuleNotFoundError):
            guest.exec("import extra")
    with pytest.raises(ZeroDivisionError):
        Interpreter(bundles=[Bundle(app, lambda group: 1 / 0)])


def test_an_entry_without_an_init_function_is_passed_over(app, by_hand):
    with Interpreter(bundles=[by_hand('{"pkg._C", 0}, {"absent", 0},'), app]) as guest:
        assert guest.call("pkg:value") == 1
        with pytest.raises(ModuleNotFoundError):
            guest.exec("import absent")


@pytest.mark.parametrize(
    "contents, message",
    [
        ({"builtins": '{"extra", init},'}, "module extra, and so does bundle My_App"),
        ({"builtins": '{"m", init}, {"m", init},'}, "module m twice"),
        ({"builtins": '{"sys", init},'}, "sys, which is built into Python"),
        ({"python": 0x030800F0}, r"built for Python 3\.8, and the interpreter is Python 3\."),
        ({"frozen": '{"m", "N", 1},', "python": 0}, "names no Python version"),
        ({"frozen": '{"m", 0, 0},'}, "no code for m"),
    ],
)
def test_a_faulty_bundle_is_named(app, by_hand, contents, message):
    with pytest.raises(InterpreterError, match=rf"bundle hand \(.*hand.so\).*{message}"):
        Interpreter(bundles=[app, by_hand(**contents)])


def test_other_mistakes_get_clear_errors(app, library, tmp_path):
    with pytest.raises(InterpreterError, match="My_App.*earlier bundle"):
        Interpreter(bundles=[app, app])
    with pytest.raises(InterpreterError, match="plain.so is not a bundle"):
        Interpreter(bundles=[library("plain.so", "int x;")])
    with pytest.raises(FileNotFoundError, match="absent.py"):
        build_bundle(tmp_path / "b.so", "b", "1", {"all": Group(frozen=["absent.py"])})
