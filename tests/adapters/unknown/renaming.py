"""Makes an installed package into a release that has renamed one of its functions.

The name is changed in each module's source as it is imported, so the package itself still works.
That lasts for the process, so the checks in this folder each get a process of their own.
"""

import re
import sys
from importlib.machinery import PathFinder, SourceFileLoader


class _Loader(SourceFileLoader):
    pattern: str

    def get_code(self, fullname):
        source, count = re.subn(self.pattern, r"\g<0>_renamed", self.get_source(fullname))
        return self.source_to_code(source, self.path) if count else super().get_code(fullname)


class _Finder:
    def __init__(self, package, pattern):
        self.package, self.pattern = package, pattern

    def find_spec(self, name, path, target=None):
        if not f"{name}.".startswith(f"{self.package}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
            spec.loader.pattern = self.pattern
        return spec


def rename(patterns):
    """`patterns` has, for each package, a regular expression for the name that is taken away."""
    for package, pattern in patterns.items():
        assert package not in sys.modules, f"{package} has been imported already"
        sys.meta_path.insert(0, _Finder(package, pattern))
