import codecs

import pytest

from whatyear import InputError
from whatyear.jobs.documents import SHIPPED
from whatyear.jobs.registry import registry
from whatyear.jobs.sweeps import load_sweep

CLEAN = 'experiment: grid\nmodels: [a/b]\nsystem_prompts: ["It is {year} \u00e0 Paris."]\n'


def load(tmp_path, content, *overrides):
    path = tmp_path / "config.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_sweep(path, overrides)


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("grid", "Grid") + "device: AUTO\nbackend: Torch",
        CLEAN.replace("\n", "\r\n\r\n"),
        "---\n# note\nexperiment: grid\nmodels: a/b\nsystem_prompts: It is {year} \u00e0 Paris.",
        "experiment: grid\nmodels: {id: a/b}\nsystem_prompts: |\n  It is {year} \u00e0 Paris.\n",
    ],
)
def test_files_as_people_save_them_equal_the_clean_one(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("system_promts: [x]", "unknown key 'system_promts'; did you mean 'system_prompts'"),
        ("Workers: 2", "did you mean 'workers'"),
        ("acy: {frist: 1900}", "acy: unknown key 'frist'; did you mean 'first'"),
        ("targets: {frist: 1900}", "targets: unknown key 'frist'; did you mean 'first'"),
        ("system_prompts: [It is now.]", "'It is now.' has no {year}"),
        ("system_prompts: [It is {year}.]", "line 3: .* put quotes around"),
        ("system_prompts: [{year}]", "put quotes around"),
        ("system_prompts: []", "system_prompts: the list is empty"),
        ("targets: {first: 2100, last: 2000}", "targets: the range is reversed"),
        ("targets: []", "targets: the list is empty"),
        ("targets: {step: 0}", "targets.step"),
        ("targets: [2000, 2000]", "2000 is listed twice"),
        ("targets: {last: 99999999999}", "targets.last"),
        ("targets: [2400]", "could never match the target 2400"),
        ("acy: {first: 2300, last: 1850}", "acy: the range is reversed"),
        ("acy: {past: [is]}", "'is' is both"),
        ("baseline_prompt: It is 2020.", "must name no year"),
        ("workers: 0", "workers"),
        ("dtype: float16", "dtype: .*'bfloat16' or 'auto', not 'float16'"),
        ("models: [c/d]", "line 3: found duplicate key"),
        ("workers:\u00a02\ndevice: cpu", "no-break space"),
        ("\tworkers: 2", "line 3"),
    ],
)
def test_bad_settings_name_their_cause(tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, f"experiment: grid\nmodels: [a/b]\n{line}\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "must hold `key: value` lines"),
        ("models: [a/b]", "'experiment' is missing"),
        ("experiment: gird", "did you mean 'grid'"),
        ("experiment: grid", "models is missing"),
        ("experiment: grid\nmodels: [a/b, a/b]", "a/b is listed twice"),
        ("experiment: grid\nmodels: [{id: a/b, revision: 0123456}]", "revision: .*put quotes"),
        ("experiment: grid\nmodels: [{id: a/b, knd: chat}]", "did you mean 'kind'"),
        (CLEAN.encode("cp1252"), "UTF-8"),
        ("#" * 2**21, "over the limit"),
    ],
    ids=range(9),
)
def test_bad_files_name_their_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, content)


def test_overrides_change_one_key_and_keep_its_neighbours():
    config = load_sweep("quickstart", ["targets.step=175", "acy.past=[had]", "workers=2"])
    assert (config.targets, config.acy.past, config.workers) == ((1900, 2075, 2250), ("had",), 2)
    with pytest.raises(InputError, match="key=value"):
        load_sweep("quickstart", ["workers"])


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("sweeps/*.yaml")))
def test_shipped_configs_load_and_name_known_models(name):
    assert all(model.id.lower() in registry() for model in load_sweep(name).models)


def test_the_papers_grid_has_351_targets():
    assert load_sweep("grid-paper").targets == tuple(range(1900, 2251))
