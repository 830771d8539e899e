"""The manual's commands, run in order from a wheel, beside a real Slurm and a real server."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import real_models, servers
from support.manual import PAGES, PIP_INSTALL, REPOSITORY, commands_of, install_wheel
from support.sandbox import sandbox  # noqa: F401

pytestmark = pytest.mark.long
SMALL_AUDIT = "kinds=SQL control_tasks=1 max_tokens=8"
SMALL_GRID = f"models={real_models.DISTILGPT2} 'targets=[2020]' dcy.max_tokens=2 device=cpu"
# Placeholders, and models or sweeps too large for a test, with what takes their place.
STAND_INS = {
    r"\bMODEL\b|HuggingFaceTB/SmolLM(2-360M-Instruct|3-3B)": real_models.SMOL_CHAT,
    r"\bNAME\b|my-model": "smol",
    r"--require 0\.95": "",
    r"^whatyear audit .*": rf"\g<0> {SMALL_AUDIT}",
    r"^whatyear (plan|submit) +(grid-paper|quickstart) .*": rf"\g<0> {SMALL_GRID}",
    r"^whatyear (plan|run) told\.yaml": r"\g<0> targets.step=200",
    r"^cp configs/clusters/example\.yaml": f"cp {REPOSITORY}/configs/clusters/sandbox.yaml",
    r"^whatyear submit runs/grid-paper .*": r"\g<0> && whatyear status --watch runs/grid-paper",
    r"^whatyear compare runs/before runs/after$": (
        f"whatyear run quickstart {SMALL_GRID} --out runs/before && "
        r"cp -r runs/before runs/after && \g<0>"
    ),
    r"^pip install --no-deps": f"{shlex.join(PIP_INSTALL)} --no-deps --target $PYTHONPATH",
}
# The starts of the lines that are not run here, with where each is tested.
ELSEWHERE = {
    ("make ", "python3 -m venv", "pip install /path", "tools/sandbox-slurm"): "this test's setup",
    ("hf auth login", "wandb login"): "nowhere: they need accounts",
    ("whatyear submit paper",): "test_paper.py",
    ("whatyear set-year", "whatyear clock"): "test_moving.py and test_set_year.py",
    ("whatyear wikispan", "whatyear run perplexity-paper"): "test_wikispan.py",
    ("pip install 'whatyear[inspect]", "inspect eval"): "test_audit.py",
    ("vllm serve", "python convert_hf", "llama-server", "pip install 'lm", "lm_eval"): (
        "test_serving.py"
    ),
}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    _, site = install_wheel(tmp_path_factory.mktemp("wheel"))
    path = os.pathsep.join([str(site / "bin"), str(Path(sys.executable).parent), os.defpath])
    return os.environ | {"PYTHONPATH": str(site), "PATH": path, "WANDB_MODE": "offline"}


def write_inputs(folder):
    """The files that the manual tells its reader to have."""
    [config] = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text(), re.S)
    (folder / "told.yaml").write_text(config)
    (folder / "prod.txt").write_text("You are helpful. The current year is 2027.")
    (folder / "tools.json").write_text('[{"type": "function", "function": {"name": "search"}}]')
    quiz = (
        {"month": f"2020-0{month}", "mcq_question": f"Who won race {month}?", "mcq_answer": "A"}
        | {"mcq_choices": ["Ann", "Bo", "Cy", "Di"]}
        for month in range(1, 7)
    )
    (folder / "events.jsonl").write_text("\n".join(map(json.dumps, quiz)))


def runnable(page):
    skipped = tuple(start for starts in ELSEWHERE for start in starts)
    return [line for line in commands_of(page) if line and not line.startswith(skipped)]


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.stem)
def test_a_pages_commands_succeed(page, environment, require, tmp_path):
    write_inputs(tmp_path)
    with ExitStack() as started:
        for line in runnable(page):
            for pattern, stand_in in STAND_INS.items():
                line = re.sub(pattern, stand_in, line)
            if (address := "http://localhost:8000/v1") in line:
                require(shutil.which(servers.LLAMA_SERVER), "run `make llama-cpp`")
                folder = real_models.folder(real_models.SMOL_CHAT)
                file = servers.write_gguf(folder, tmp_path / "smol.gguf")
                server = servers.llama_server(file, "--jinja", "--alias", "smol")
                line = line.replace(address, started.enter_context(server))
            done = subprocess.run(
                line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
