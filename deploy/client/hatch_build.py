"""Add the sources, which lie outside this folder, where hatchling's own selection cannot reach."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SERVICE_ONLY = {"cli", "engine", "evaluation", "http", "kernels"}
SUFFIXES = {".py", ".pyi", ".lua", ".typed"}


class Sources(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # it reads the checkout
            return
        here = Path(self.root)
        is_sdist = (here / "PKG-INFO").exists()
        package = (here if is_sdist else here.parent.parent) / "gpucf"
        if not package.is_dir():
            raise FileNotFoundError(f"{package} is missing; build in a whole checkout of gpucf")
        for path in sorted(package.rglob("*")):
            inside = path.relative_to(package)
            if path.suffix in SUFFIXES and inside.parts[0] not in SERVICE_ONLY:
                build_data["force_include"][str(path)] = f"gpucf/{inside.as_posix()}"
