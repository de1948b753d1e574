import pytest

from posdiff import InputError, registry
from posdiff.config.loading import BUNDLED, as_yaml, load_run_config
from posdiff.config.plugins import kind_of
from posdiff.config.reference import reference
from posdiff.core.grid import Grid
from posdiff.solver import load
from support import ROOT


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("*/*.yaml")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_bundled_config_survives_being_printed_and_read(path, tmp_path):
    config = load_run_config([str(path)])
    (tmp_path / "config.yaml").write_text(as_yaml(config))
    assert load_run_config([str(tmp_path / "config.yaml")]) == config


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_values_mean_what_people_mean(tmp_path, encoding):
    text = "extends: puzzle/cpu\r\ntrain: {lr: 1e-4, steps: 010}\r\ntask: {grids: [12X12, 6×8]}\r\nout: no # é\r\n"
    (tmp_path / "my.yaml").write_bytes(text.encode(encoding))
    config = load_run_config([str(tmp_path / "my.yaml"), "data.train=a #1/{0..3}.tar", "data.val=null"])
    assert (config.train.lr, config.train.steps, config.out) == (1e-4, 10, "no")
    assert config.task.grids == (Grid(12, 12), Grid(6, 8))
    assert (config.data.train, config.data.val) == (("a #1/{0..3}.tar",), None)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("train.setps=3", "unknown key 'train.setps'; did you mean 'steps'"),
        ("encoder.blcoks=3", "unknown key 'encoder.blcoks'"),
        ("train.steps=many", "train.steps: input should be a valid integer"),
        ("train.lr=nan", "finite"),
        ("task.grids=12y12", "such as 12x16"),
        ("task.erosion=15", "too small"),
        ("method.kind=magic", "installed ones are slot_diffusion, diffusion"),
        ("task.kind=sentences", "cannot read the elements"),
        ("train={optimiser: adafactor, zero: 1}", "flattens parameters"),
        ("encoder=null", "the method 'slot_diffusion' needs the `encoder` section"),
        ("method={kind: classical, solver: gallagher}", "takes no `encoder` section"),
        ("missing.yaml", "does not exist"),
    ],
)
def test_mistakes_are_named(argument, message):
    with pytest.raises(InputError, match=message):
        load_run_config([argument])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "line 2.*twice"),
        ("a: [", "line 1"),
        ("", "keys and values"),
        ("extends: my.yaml", "itself"),
    ],
)
def test_broken_files_are_named(tmp_path, text, message):
    (tmp_path / "my.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"my\.yaml.*{message}"):
        load_run_config([str(tmp_path / "my.yaml")])


def test_a_method_without_weights_is_not_trained_and_one_with_weights_is_not_loaded_from_yaml():
    with pytest.raises(InputError, match="no weights to train"):
        load_run_config(["method={kind: classical, solver: gallagher}", "encoder=null", "denoiser=null"])
    with pytest.raises(InputError, match="needs weights"):
        load(BUNDLED / "puzzle/cpu.yaml")


def test_each_registered_kind_is_the_kind_that_its_config_has():
    for part, kinds in registry.KINDS.items():
        assert [kind_of(registry.part_class(part, kind)) for kind in kinds] == list(kinds)


def test_each_setting_that_another_kind_resets_is_named(caplog):
    load_run_config(["puzzle/cpu", "method.kind=regression", "method.loss=robust"])
    assert [message.split(", so ")[1] for message in caplog.messages] == [
        "method.loss_weight is now 1.0; add method.loss_weight=0.4 to keep it",
        "method.decoder is now greedy; add method.decoder=refine to keep it",
    ]
    caplog.clear()
    load_run_config(["puzzle/transformer", "train.lr=1"])
    assert not caplog.messages


def test_a_method_without_a_denoiser_inherits_none_and_refuses_one_that_is_given():
    assert load_run_config(["puzzle/cpu", "method.kind=slot_diffusion"]).denoiser is None
    with pytest.raises(InputError, match="takes no `denoiser` section"):
        load_run_config(["puzzle/cpu", "method.kind=slot_diffusion", "denoiser.kind=seam"])


def test_a_data_key_that_a_shell_repeated_is_a_list_and_any_other_is_warned_of(caplog):
    config = load_run_config(["data.train=a/0.tar", "data.train=a/1.tar", "train.lr=1", "train.lr=2"])
    assert (config.data.train, config.train.lr) == (("a/0.tar", "a/1.tar"), 2)
    assert caplog.messages[-1] == "train.lr is given more than once, so 2 replaces 1"


def test_keys_and_slurms_numbers_expand_in_values(monkeypatch):
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "7")
    config = load_run_config(["out=runs/${train.lr}-${seed}", "seed=${SLURM_ARRAY_TASK_ID}", "train.lr=3e-4"])
    assert (config.out, config.seed) == ("runs/3e-4-7", 7)
    config = load_run_config(["data.train=['a-${seed}', 'pipe:cat ${HOME}/b']"])
    assert config.data.train == ("a-0", "pipe:cat ${HOME}/b")
    monkeypatch.delenv("SLURM_ARRAY_TASK_ID")
    for argument, message in (("seed=${SLURM_ARRAY_TASK_ID}", "sbatch --array"), ("out=${out}", "refers to itself")):
        with pytest.raises(InputError, match=message):
            load_run_config([argument])


def test_the_reference_of_keys_is_that_of_the_code():
    assert (ROOT / "docs/config.md").read_text("utf-8") == reference() + "\n", "run make docs"


MULTIPLYING = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else 'a'] * 9)}]\n" for n in range(12))
MERGING = "k0: &k0 {a: 1}\n" + "".join(f"k{n}: &k{n} {{<<: [*k{n - 1}, *k{n - 1}]}}\n" for n in range(1, 60))
REFERRING = "data: {k0: ''" + "".join(f", k{n}: '{f'${{data.k{n - 1}}}' * 9}'" for n in range(1, 12)) + "}"


@pytest.mark.parametrize(
    "text", [MULTIPLYING, MERGING, "a: &a [*a]", "a: &a {b: *a}", REFERRING, "#" * 2**23], ids=range(6)
)
def test_a_config_that_stands_for_too_much_is_refused(tmp_path, text):
    (tmp_path / "my.yaml").write_text(text)
    with pytest.raises(InputError, match=r"over 100,000 values|above the limit"):
        load_run_config([str(tmp_path / "my.yaml")])


def test_aliases_within_reason_work(tmp_path):
    (tmp_path / "my.yaml").write_text("extends: puzzle/cpu\ndata: {train: &both [a, b], val: *both}")
    assert load_run_config([str(tmp_path / "my.yaml")]).data.val == ("a", "b")


def test_a_section_may_be_given_as_json():
    config = load_run_config(["sentences/cpu", 'rerank={"kind": "likelihood", "work_per_pair": null, "weight": 5}'])
    assert config == load_run_config(["sentences/cpu", "rerank={kind: likelihood, weight: 5}"])
