"""Print the oldest PyAV, Pillow and numba that pyproject.toml allows, as pip takes them."""

import tomllib
from pathlib import Path

for requirement in tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]:
    if requirement.startswith(("av>=", "pillow>=", "numba>=")):
        print(requirement.replace(">=", "=="))
