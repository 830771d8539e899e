"""The manual's shell commands, and whatyear installed from a wheel as its readers have it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
PIP_INSTALL = [sys.executable, "-m", "pip", "install", "--quiet", "--no-build-isolation"]


def commands_of(page):
    """The lines of each `sh` block, and those after a prompt in each `console` block."""
    for kind, block in re.findall(r"```(sh|console)\n(.*?)```", page.read_text(), re.DOTALL):
        for line in re.sub(r"\\\n +", "", block).splitlines():
            if kind == "sh" or line.startswith("$ "):
                yield re.sub(r"^(\$ )?(\.venv/bin/)?| +#.*", "", line)


def install_wheel(home):
    """Return a copy of the source tree, and the folder that it was installed into."""
    ignored = shutil.ignore_patterns(".*", "build", "runs", "*.egg-info", "__pycache__")
    source, site = shutil.copytree(REPOSITORY, home / "source", ignore=ignored), home / "site"
    subprocess.run([*PIP_INSTALL, "--no-deps", "--target", site, source], check=True)
    return source, site
