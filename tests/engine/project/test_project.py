import pytest

from ml.engine.base.errors import ProjectError
from tests.support import ROOT, open_project, toy_project


def load(tmp_path, text, *overrides, encoding="utf-8"):
    file = tmp_path / "invoices.yaml"
    file.write_bytes(text.encode(encoding))
    return open_project(file, *overrides)


def test_only_the_recipe_is_required(tmp_path):
    project = load(tmp_path, "recipe: table")
    assert project.name == "invoices"
    assert project.sources["tables"][0].synthetic
    assert project.names()[-3:] == ["model", "evaluate", "register"]


def test_the_file_beats_the_preset_and_an_override_beats_the_file(tmp_path):
    text = "recipe: table\npreset: smoke\nsteps: {structure: {train: {lr: 3e-4, batch_size: 5}}}"
    train = load(tmp_path, text, "steps.structure.train.batch_size=7").configs["structure"].train
    assert (train.max_steps, train.lr, train.batch_size) == (4, 3e-4, 7)


def test_an_override_picks_the_preset(tmp_path):
    project = load(tmp_path, "recipe: table\npreset: demo", "preset=smoke")
    assert project.configs["cell"].train.max_steps == 4


def test_a_source_replaces_the_built_in_data(tmp_path):
    project = load(
        tmp_path, "recipe: table\nsources: {tables: {path: a}}", "sources.tables.0.limit=9"
    )
    [entry] = project.sources["tables"]
    assert (entry.path, entry.limit, entry.synthetic) == ("a", 9, None)


def test_setting_one_nested_key_keeps_the_other_defaults(tmp_path):
    train = open_project(toy_project(tmp_path), "steps.train.train.lr=0.5").configs["train"].train
    assert (train.lr, train.max_steps) == (0.5, 30)


def test_without_pretraining_its_steps_and_source_are_gone(tmp_path):
    project = load(tmp_path, "recipe: table\noptions: {pretrain: false}")
    assert not {"images", "corpus", "vqvae", "beit"} & set(project.names())
    assert project.steps["structure"].inputs == ["dataset", "align"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_files_saved_on_windows_read_the_same(tmp_path, encoding):
    assert load(tmp_path, "# für\r\nrecipe: table\r\nseed: 010\r\n", encoding=encoding).seed == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "steps:\n  structure:\n    trian: {}",
            "line 4: steps.structure.trian: unknown key; did you mean 'train'",
        ),
        ("seed: soon", "line 2: seed: should be a valid integer, not 'soon'"),
        ("seed: yes", "seed: should be a valid integer, not True"),
        ("seed: 1\nseed: 2", "line 3: seed: is set twice"),
        ("start: 2026-02-30", "start: should be a valid date"),
        ("preset: huge", "there is no preset 'huge'"),
        ("steps: 3", "steps: should hold keys and values"),
        ("sources: {tables: {paht: a}}", "sources.tables.paht: unknown key; did you mean 'path'"),
        ("sources: {tables: []}", "sources.tables: is empty"),
        ("sources: {tables: {path: a, synthetic: 3}}", "either a `path` or"),
        ("sources: {tables: {path: a, refresh: [2026-01-01]}}", "takes no `refresh`"),
        ("steps: {cell: {train: {max_steps: 1.5}}}", "should be a valid integer, not 1.5"),
        ("steps: {vqvae: {train: {lr: }}}", "should be a valid number"),
        ("seed: &a [*a]", "deeper than the limit"),
        pytest.param("seed: " + "[" * 900, "deeper than the limit", id="deep"),
        pytest.param("#" * 300_000, "larger than the limit of 250,000 bytes", id="large"),
        pytest.param(
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(7)),
            "above the limit of 100,000 values",
            id="aliases",
        ),
        ("schedule: {timezone: Mars/Base}", "no time zone"),
        ("promote: {metric: luck}", "should be one of teds"),
        ("runtime: {nodes: 2}", "need a `prefix`"),
        ("steps: {structure: {encoder: {width: 7}}}", "the same values"),
        ("name: two words", "letters, digits"),
        ("seed: [", "not valid YAML"),
        ("seed: !!bool maybe", "line 2: not valid YAML: 'maybe' is no bool"),
        ("seed: !!int ''", "line 2: not valid YAML: '' is no int"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_place(tmp_path, text, message):
    with pytest.raises(ProjectError) as error:
        load(tmp_path, f"recipe: table\n{text}")
    assert message in str(error.value)
    assert str(error.value).startswith(str(tmp_path / "invoices.yaml"))


def test_an_unknown_yaml_version_is_named(tmp_path):
    with pytest.raises(ProjectError, match=r"should say 1\.1 or 1\.2"):
        load(tmp_path, "%YAML 1.3\n---\nrecipe: table")


def test_a_wrong_override_is_blamed_and_not_the_file(tmp_path):
    with pytest.raises(ProjectError, match="with --set seed=x: seed: should be"):
        load(tmp_path, "recipe: table\nseed: 1", "seed=x")


@pytest.mark.parametrize("file", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda f: f.name)
def test_every_shipped_config_loads(file):
    assert open_project(file).name == file.stem


def test_yaml_as_people_type_it(tmp_path):
    text = """
        recipe: table
        options: {pretrain: no}
        start: 2026-02-01
        name: 'no'
        steps:
          structure: {train: &usual {lr: 3e-4, max_steps: 1_000}}
          cell: {train: {<<: *usual, lr: .5}}
    """
    project = load(tmp_path, text)
    assert (project.options.pretrain, str(project.start), project.name) == (
        False,
        "2026-02-01",
        "no",
    )
    assert (project.configs["cell"].train.max_steps, project.configs["cell"].train.lr) == (
        1000,
        0.5,
    )


@pytest.mark.parametrize(
    "text",
    [
        "steps:\n  cell:\n    # width: 9",
        "steps: {cell: {train: }}",
        "sources: {tables: }",
        "runtime: {ddp: }",
    ],
)
def test_an_empty_section_leaves_the_preset_as_it_is(tmp_path, text):
    plain = load(tmp_path, "recipe: table\npreset: smoke")
    project = load(tmp_path, f"recipe: table\npreset: smoke\n{text}")
    assert (project.configs, project.sources) == (plain.configs, plain.sources)


def test_a_whole_number_may_have_an_exponent(tmp_path):
    project = load(tmp_path, "recipe: table\nsources: {tables: {synthetic: 2.5e3}}", "seed=1e4")
    assert (project.sources["tables"][0].synthetic, project.seed) == (2500, 10_000)


def test_a_preset_may_be_set_with_spaces_around_the_sign(tmp_path):
    project = load(tmp_path, "recipe: table", "preset = smoke")
    assert project.configs["structure"].train.max_steps == 4
