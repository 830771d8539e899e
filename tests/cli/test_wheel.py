import os
import shlex
import subprocess
import sys

import typer

from support import real_models
from support.manual import PAGES, commands_of, install_wheel
from whatyear.cli.main import app


def test_a_wheel_holds_every_file_and_runs_the_quickstart_outside_the_checkout(tmp_path):
    source, site = install_wheel(tmp_path)

    def files(folder):
        found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(folder) for path in found}

    for name in ("cli", "cluster", "configs", "core", "examples", "jobs", "reports"):
        assert files(site / "whatyear" / name) == files(source / name)
    small = [f"models={real_models.DISTILGPT2}", "targets=[2020]", "dcy.max_tokens=2"]
    done = subprocess.run(
        [sys.executable, "-v", site / "bin/whatyear", "run", "quickstart", *small],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and (tmp_path / "runs/quickstart/report.html").exists()
    assert f"{site}/whatyear/reports/page.py" in done.stderr


def test_every_command_in_the_manual_takes_the_options_that_it_is_given():
    lines = [shlex.split(line) for page in PAGES for line in commands_of(page)]
    ours = [words[1:] for words in lines if words[:1] == ["whatyear"]]
    assert len(ours) > 20
    for name, *arguments in ours:
        typer.main.get_command(app).commands[name].make_context(name, arguments)
