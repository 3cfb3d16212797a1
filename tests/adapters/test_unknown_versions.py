"""A version that agentsim has not been tested with is hooked whole, or not at all."""

import ast
import functools
import importlib
import inspect
import subprocess
import sys
import types

import pytest

from agentsim import Simulator, extras
from agentsim.adapters.frameworks import FRAMEWORKS, adapter_class
from agentsim.hooks.patching import Patch, Unexpected, apply, check
from agentsim.hooks.shapes import Use, difference
from tests.adapters.kit import KITS, Script
from tests.adapters.providers.models import NEEDS
from tests.conftest import ROOT

PACKAGES = [framework.adapter.partition(".")[0] for framework in FRAMEWORKS]


@pytest.mark.timeout(600)  # Each is a test session of its own.
@pytest.mark.parametrize("checks", ["frameworks", "sdks"])
def test_with_a_hooked_name_taken_away(checks):
    for module in (*KITS.values(), *NEEDS["langchain"], *NEEDS["livekit"]):
        pytest.importorskip(module)
    path = f"tests/adapters/unknown/check_{checks}.py"
    command = [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=PACKAGES)
def test_a_newer_version_that_is_as_expected_gets_the_adapter(framework, monkeypatch, caplog):
    package = framework.adapter.partition(".")[0]
    pytest.importorskip(KITS[package])
    monkeypatch.setattr(extras, "_version", lambda _: "99.0")
    assert adapter_class(framework).__module__ == f"agentsim.adapters.{package}.adapter"
    kit = importlib.import_module(f"tests.adapters.kits.{package}")
    with Simulator(kit.agent(Script("Hello."))) as sim:
        sim.run("Hi.")
        assert (sim.events[-1].text, caplog.text) == ("Hello.", "")


def patches_of(package):
    pytest.importorskip(KITS[package])
    return importlib.import_module(f"agentsim.adapters.{package}.patches")


@pytest.mark.parametrize("package", PACKAGES)
def test_each_hooked_function_is_checked(package, monkeypatch):
    listed = patches_of(package)
    check(listed.PATCHES, listed.USES)
    for patch in (patch for patch in listed.PATCHES if patch.find is not None):
        for changed in (None, lambda other: None):
            with monkeypatch.context() as temporarily:
                temporarily.setattr(patch.owner, patch.name, changed)
                with pytest.raises(Unexpected, match=patch.name):
                    check(listed.PATCHES, listed.USES)


# An adapter can do without these, or checks for them where it uses them.
OPTIONAL = {"_opts", "_thought_signatures"}


@pytest.mark.parametrize("package", PACKAGES)
def test_each_private_name_that_an_adapter_uses_is_checked(package):
    listed = patches_of(package)
    checked = {each.name for each in (*listed.PATCHES, *listed.USES)}
    files = (ROOT / "agentsim/adapters" / package).glob("*.py")
    sources = [f.read_text() for f in files if f.name not in ("patches.py", "as_program.py")]
    used = {
        node.attr
        for source in sources
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"
    }
    private = {name for name in used if name.startswith("_") and not name.endswith("__")}
    assert private - checked - OPTIONAL == set()


def test_nothing_is_patched_if_one_thing_differs():
    def first():
        return "own"

    library = types.SimpleNamespace(first=first)
    patches = [Patch(library, "first", lambda *_: "hooked", lambda: True, "", "()")]
    with pytest.raises(Unexpected, match="second is gone"):
        apply(patches, [Use(library, "second")])
    assert library.first is first
    apply(patches)
    assert library.first() == "hooked"


class Releases:
    """One method, as a library might change it."""

    async def same(self, tool, *, context): ...
    def sync(self, tool, *, context): ...
    async def reordered(self, context, tool): ...
    async def renamed(self, tool, *, ctx): ...
    async def optional(self, tool, *, context, extra=None): ...
    async def required(self, tool, *, context, extra): ...
    def traced(self, *args, **kwargs): ...

    async def generator(self, tool, *, context):
        yield

    @functools.wraps(same)
    def decorated(self, given): ...


def strict(found, original, self, tool, *, context): ...
def lenient(found, original, self, tool, **options): ...


@pytest.mark.parametrize(
    ("name", "stand_in", "problem"),
    [
        ("same", strict, None),
        ("decorated", strict, None),
        ("traced", strict, None),
        ("missing", strict, "is gone"),
        ("sync", lenient, "is now sync, and not async"),
        ("generator", lenient, "is now async generator, and not async"),
        ("reordered", lenient, "no longer takes (self, tool, *, context)"),
        ("renamed", lenient, "no longer takes (self, tool, *, context)"),
        ("optional", strict, "has a new parameter, 'extra'"),
        ("required", lenient, None),
        ("optional", None, None),
        ("required", None, "has a new parameter, 'extra'"),
    ],
)
def test_what_counts_as_a_change(name, stand_in, problem):
    use = Use(Releases, name, "async (self, tool, *, context)", stand_in)
    assert difference(use) == (problem and f"Releases.{name} {problem}")


def test_attributes_and_variables_are_checked():
    class Client:
        declared: int

        def __init__(self):
            self.assigned = 1

        def send(self, model, text):
            return lambda: (model, text)

    assert [difference(Use(Client, name)) for name in ("declared", "assigned")] == [None, None]
    assert difference(Use(Client, "other")) == "Client.other is gone"
    assert difference(Use(Client, "send", variables=("model", "text"))) is None
    assert "other variables" in difference(Use(Client, "send", variables=("model", "tools")))


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=PACKAGES)
def test_the_options_are_those_of_the_adapter(framework):
    pytest.importorskip(framework.bases[0][0])
    taken = list(inspect.signature(adapter_class(framework)).parameters)[1:]
    assert framework.options.split() == taken
