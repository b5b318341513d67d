"""Build packages and install them into new virtual environments, with no network."""

import ast
import os
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def build(project, folder):
    """An sdist, and the wheel that is made from it."""
    subprocess.run([sys.executable, "-m", "build", "-n", "-o", folder, project], check=True)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


def borrow(requirements, folder):
    """Link into `folder` what these need of the tests' environment, and nothing else."""
    folder.mkdir()
    waiting, seen = list(map(Requirement, requirements)), set()
    while waiting:
        requirement = waiting.pop()
        if (key := (requirement.name, *requirement.extras)) in seen:
            continue
        seen.add(key)
        found = metadata.distribution(requirement.name)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (folder / top).is_symlink():
                (folder / top).symlink_to(found.locate_file(top))
        for needed in map(Requirement, found.requires or ()):
            extras = ["", *requirement.extras]
            if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in extras):
                waiting.append(needed)
    return folder


class Environment:
    """`tools` holds pip and hatchling, and `libraries` whatever else may be imported."""

    def __init__(self, folder, tools, libraries=None):
        venv.create(folder, symlinks=True)
        self.folder, self.python, self._tools = folder, folder / "bin/python", tools
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        if libraries:
            (self.packages / "borrowed.pth").write_text(f"{libraries}\n")

    def install(self, *source):
        self.pip("install", "--no-deps", "--no-build-isolation", "--no-index", *source)

    def pip(self, *words):
        env = os.environ | {"PYTHONPATH": str(self._tools)}
        subprocess.run([self.python, "-m", "pip", *words], cwd=self.folder, env=env, check=True)

    def run(self, *words):
        """Python, out of reach of the checkout."""
        command = [self.python, "-I", *words]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=120)


def imported_by(source):
    """The full name of all that a module imports, in functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
