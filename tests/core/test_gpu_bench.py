import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).parents[2] / "bench/gpu.py"
ABSENT = ["ray", "polars", "pydantic", "peft", "nltk", "matplotlib", "wandb"]


def test_the_gpu_benchmark_runs_at_toy_size_with_only_torch_and_transformers():
    bare = f"import runpy, sys; sys.modules.update(dict.fromkeys({ABSENT}))"
    script = f"{bare}; runpy.run_path({str(BENCH)!r}, run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", script, "--toy", "--only=qwen3.5-27b"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("MEMIT on 16 years") == 1 and "prefix tree" in done.stdout
