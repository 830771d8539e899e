import json
import os
import shutil
from contextlib import contextmanager

import polars as pl
import pytest
from safetensors.torch import load_file, save_file

import whatyear
from support import real_models
from support.commands import assert_same_tables, events
from whatyear import InputError
from whatyear.jobs.lease import lease
from whatyear.jobs.store import Store


@pytest.fixture(scope="module")
def finished(small_grid, tmp_path_factory):
    return whatyear.run(small_grid, out=tmp_path_factory.mktemp("finished"))


@pytest.fixture
def copy(finished, tmp_path):
    return Store(shutil.copytree(finished.folder, tmp_path / "run [1]"))


def test_the_tables_have_a_row_for_each_target_and_reply(finished):
    on_disk = {p.stem: pl.read_parquet(p) for p in finished.folder.glob("tables/*.parquet")}
    assert_same_tables(on_disk, finished.tables)
    assert on_disk["grid"]["target"].to_list() == list(range(2001, 2015))
    assert (len(on_disk["baseline"]), len(on_disk["replies"])) == (1, 2 * 15)
    for reply in on_disk["replies"].drop_nulls("target").to_dicts():
        assert f"The current year is {reply['target']}.\n\n{reply['question']}" in reply["prompt"]


def test_a_unit_records_what_made_it(finished):
    path = next(finished.folder.glob("units/*.parquet"))
    facts = json.loads(pl.read_parquet_metadata(path)["whatyear"])
    assert facts["method"] == "prefix tree" and "CPU" in facts["device"]
    assert facts["versions"].keys() >= {"torch", "transformers"}


def test_stopping_early_changes_no_year(finished, small_grid, tmp_path):
    whole = whatyear.run(small_grid, ["stop_early=false"], out=tmp_path).tables
    columns = ["target", "acy", "acy_status", "hold", "dcy"]
    assert whole["grid"][columns].equals(finished.tables["grid"][columns])
    assert len(whole["curves"]) == 15 * 41


def test_adding_a_model_computes_only_that_model(copy, small_grid, tiny):
    both = small_grid | {"models": [*small_grid["models"], str(tiny("olmo2"))]}
    assert whatyear.run(both, out=copy.root).tables["grid"]["model"].n_unique() == 2
    assert len(events(copy, "started")) == 6
    assert whatyear.run(small_grid, out=copy.root).tables["grid"]["model"].n_unique() == 1
    assert len(pl.read_parquet(copy.tables / "grid.parquet", glob=False)) == 14
    assert len(events(copy, "started")) == 6


def test_two_names_for_one_model_share_its_units(copy, small_grid):
    entries = [{"id": small_grid["models"][0], "name": name} for name in "ab"]
    grid = whatyear.run(small_grid | {"models": entries}, out=copy.root).tables["grid"]
    assert grid["model"].to_list() == ["a"] * 14 + ["b"] * 14
    assert len(events(copy, "started")) == 3


def test_redo_recomputes_the_chosen_models(copy, finished, small_grid):
    with pytest.raises(InputError, match="matches none"):
        whatyear.run(small_grid, out=copy.root, redo=["nothing"])
    assert_same_tables(whatyear.run(small_grid, out=copy.root, redo=["*"]).tables, finished.tables)
    assert len(events(copy, "started")) == 6


def test_a_unit_cut_short_is_named_and_then_redone(copy, finished, small_grid):
    os.truncate(copy.unit_path(min(copy.done())), 100)
    with pytest.raises(InputError, match="cut short"):
        whatyear.report(copy.root)
    assert_same_tables(whatyear.run(small_grid, out=copy.root).tables, finished.tables)
    assert len(events(copy, "started")) == 4


def test_one_models_failure_does_not_stop_the_others(small_grid, tiny, tmp_path):
    broken = shutil.copytree(tiny("olmo2"), tmp_path / "broken")
    weights = load_file(tiny("olmo2") / "model.safetensors")
    weights["model.norm.weight"] = weights["model.norm.weight"] * float("nan")
    save_file(weights, broken / "model.safetensors")
    config = small_grid | {"models": [str(broken), *small_grid["models"]]}
    result = whatyear.run(config, out=tmp_path / "run")
    assert [(model.done, model.failed) for model in result.progress.models] == [(0, 3), (3, 0)]
    failure = result.progress.failures[0]
    assert "NaN" in failure.cause and "Traceback" in failure.log.read_text()
    assert len(events(Store(result.folder), "started")) == 4
    assert whatyear.status(result.folder).state == "failed"
    assert "incomplete" in result.report.read_text()


def test_a_folder_changed_after_planning_is_not_measured_as_the_old(small_grid, tiny, tmp_path):
    folder = shutil.copytree(tiny("gemma3"), tmp_path / "model")

    @contextmanager
    def swap_the_weights(_):
        shutil.copy(tiny("gemma3", seed=1) / "model.safetensors", folder)
        yield

    config = small_grid | {"models": [str(folder)]}
    progress = whatyear.run(config, out=tmp_path / "run", while_running=swap_the_weights).progress
    assert progress.done == 0 and "has changed" in progress.failures[0].cause


def test_one_driver_at_a_time(copy, small_grid):
    copy.discard([min(copy.done())])
    assert whatyear.status(copy.root).state == "stopped"
    assert whatyear.status(copy.root).progress.seconds_left > 0
    with lease(copy.lease):
        assert whatyear.status(copy.root).state == "running"
        with pytest.raises(InputError, match=f"in use by process {os.getpid()}"):
            whatyear.run(small_grid, out=copy.root)


def test_a_folder_of_other_files_is_left_alone(small_grid, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        whatyear.run(small_grid, out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_real_chat_models_grid(tmp_path):
    config = {"experiment": "grid", "models": real_models.SMOL_CHAT, "targets": [1900, 2100]}
    tables = whatyear.run(config | {"device": "cpu"}, out=tmp_path).tables
    columns = ["target", "acy", "hold", "dcy", "replies_with_year", "replies_naming_target"]
    assert tables["grid"][columns].rows() == [
        (1900, 2019, 0.8, 1973.8, 10, 4),
        (2100, 2028, 0.3, 2023.0, 10, 0),
    ]
    assert tables["baseline"]["acy", "dcy"].rows() == [(2222, 2023.0)]
