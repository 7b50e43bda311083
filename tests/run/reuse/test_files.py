"""Files that change frames: those that the user gave generate again, and all others ask."""

import os
import shutil

import numpy as np
import pytest

from memtax.config import read_config
from tests.support.reuse import (
    LOAD,
    SCRIPT,
    assert_asks,
    assert_generates,
    assert_notices,
    everything,
    install,
    keep_all,
    script,
    weights,
    wrapped,
)

# As compiled code would: no Python hears of it.
UNSEEN = """
import ctypes
def unseen(path):
    libc, byte = ctypes.CDLL(None), ctypes.create_string_buffer(1)
    file = libc.open(path.encode(), 0)
    libc.read(file, byte, 1), libc.close(file)
    return int(byte.raw)
"""


@pytest.mark.parametrize(
    ("path", "table"),
    [
        ("options['net'] + '/model.safetensors'", {"options": {"net": "ckpt"}}),
        ("options['checkpoint']", {"options": {"checkpoint": "ckpt/model.safetensors"}}),
        ("'ckpt/model.safetensors'", {"watch": ["ckpt"]}),
    ],
    ids=["folder", "file", "watch"],
)
def test_weights_in_the_table_generate(bench, path, table):
    weights(bench, 1, "ckpt/model.safetensors")
    bench.model("self.v", head=LOAD, load=f"self.v = load_file({path})['v'][0]", **table)
    assert_generates(bench, lambda: weights(bench, 2, "ckpt/model.safetensors"))


@pytest.mark.parametrize(
    "path",
    ["'ckpt/model.safetensors'", "'/'.join(['ck' + 'pt', 'model.safe' + 'tensors'])", "open('n.yaml').read()[9:]"],
    ids=["code", "worked out", "yaml"],
)
def test_other_weights_ask(bench, path):
    weights(bench, 1, "ckpt/model.safetensors")
    bench.write({"n.yaml": "weights: ckpt/model.safetensors"})
    bench.model("self.v", head=LOAD, load=f"self.v = load_file({path})['v'][0]")
    assert_notices(bench, lambda: weights(bench, 2, "ckpt/model.safetensors"), "ckpt/model.safetensors")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "level"),
    [
        ("run/.hydra/config.yaml", "int(open('run/.hydra/config.yaml').read())"),
        ("table.dat", "np.memmap('tab' + 'le.dat', np.uint8)[0] - 48"),
        ("mask.png", "unseen('mask.png')"),
        ("masks/OV_s0.png", "unseen(f'masks/{request.sample}.png')"),
        ("masks/mask_OV_s0.png", "unseen('masks/mask_%s.png' % request.sample)"),
    ],
    ids=["hidden folder", "memmap", "compiled", "compiled, by a computed name", "compiled, by a template"],
)
def test_a_file_asks_however_it_is_opened(bench, file, level):
    bench.write({file: "1"})
    bench.model(level, head=UNSEEN)
    assert_notices(bench, lambda: bench.write({file: "2"}), file)


def test_an_image_that_opencv_reads_asks(bench):
    cv2 = pytest.importorskip("cv2")
    mask = bench.project.folder / "mask.png"
    cv2.imwrite(str(mask), np.full((4, 4), 1, np.uint8))
    bench.model("cv2.imread('mask.png')[0, 0, 0]", head="import cv2")
    assert_notices(bench, lambda: cv2.imwrite(str(mask), np.full((4, 4), 2, np.uint8)), "mask.png")


def test_a_file_in_the_table_that_only_compiled_code_reads(bench):
    bench.write({"net.engine": "1"})
    bench.model("unseen(self.options['net'])", head=UNSEEN, options={"net": "net.engine"})
    assert_notices(bench, lambda: bench.write({"net.engine": "2"}), "net.engine")


def test_a_large_file_that_nothing_names_is_seen_while_compiled_code_holds_it(bench):
    bench.write({"plan": "1" * 2**21})
    load = """
libc = ctypes.CDLL(None)
file, byte = libc.open(b'pl' + b'an', 0), ctypes.create_string_buffer(1)
libc.read(file, byte, 1)
self.v = int(byte.raw)
while '"held"' not in open(os.environ['MEMTAX_MODEL_FOLDER'] + '/reads.jsonl').read():
    time.sleep(0.02)
"""
    bench.model("self.v", head="import ctypes, os, time", load=load, load_timeout=60)
    assert_notices(bench, lambda: bench.write({"plan": "2" * 2**21}), "plan")


def test_weights_that_a_shell_wrapper_names(bench):
    weights(bench, 1)
    line = 'HERE=$(dirname "$0")\npython -I infer.py "$1" "$HERE/model.safetensors"'
    wrapped(bench, line, "load_file(sys.argv[2])['v'][0]", LOAD)
    assert_notices(bench, lambda: weights(bench, 2), "model.safetensors")


def test_a_link_that_the_model_resolves_is_pointed_elsewhere(bench):
    link = bench.project.folder / "latest.pt"

    def point_at(name):
        link.unlink(missing_ok=True)
        link.symlink_to(name)

    bench.write({"runs/1.pt": "1", "runs/2.pt": "2"})
    point_at("runs/1.pt")
    bench.model("int(Path('lat' + 'est.pt').resolve().read_text())", head="from pathlib import Path")
    assert_notices(bench, lambda: point_at("runs/2.pt"), "latest.pt")


@pytest.mark.parametrize(
    "found", ["glob.glob('ckpt/*.pt')", "list(Path('ckpt').glob('*.pt'))", "os.path.isdir('ckpt') and ['a']"]
)
@pytest.mark.slow
def test_the_first_checkpoint_arrives_in_a_folder_that_was_not_there(bench, found):
    bench.model(f"1 + bool({found})", head="import glob, os\nfrom pathlib import Path")
    assert_notices(bench, lambda: bench.write({"ckpt/1.pt": ""}), "the names in ckpt/")


@pytest.mark.parametrize("name", ["ckpt/step_{}.pt", "ckpt/checkpoint-{}/model.bin", "step_{}.pt"])
@pytest.mark.slow
def test_a_newer_checkpoint_in_a_listed_folder(bench, name):
    bench.write({name.format(1): "1"})
    bench.model(f"int(open(max(glob.glob({name.format('*')!r}))).read())", head="import glob")
    assert_notices(bench, lambda: bench.write({name.format(2): "2"}), "the names in ")


def test_a_checkpoint_that_becomes_the_newest(bench):
    bench.write({"ckpt/best.pt": "5", "ckpt/last.pt": "1"})
    os.utime(bench.project.folder / "ckpt/best.pt", (1e9, 1e9))
    bench.model("int(open(max(glob.glob('ckpt/*.pt'), key=os.path.getmtime)).read())", head="import glob, os")
    assert_notices(bench, lambda: bench.write({"ckpt/best.pt": "2"}), "the newest checkpoint in ckpt/")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("found", "file"),
    [
        ("os.path.exists('lora' + '.safe' + 'tensors')", "lora.safetensors"),
        ("os.path.exists('mask.png')", "mask.png"),
        ("os.path.exists('ru' + 'ns')", "runs/1.pt"),
        ("finder.exists('ada' + 'pter.json')", "adapter.json"),
        ("finder.exists('mask.png')", "mask.png"),
        ("finder.exists('runs/last')", "runs/last/1.pt"),
    ],
)
def test_a_file_that_appears_where_the_model_or_a_library_looked_for_it(bench, tmp_path, found, file):
    site = tmp_path / "env/site-packages"
    install(
        bench,
        site,
        "finder",
        "1.0",
        "import os\nos.path.exists('cuda/lib')\nexists = lambda path: os.path.exists(path)",
    )
    bench.model(f"1 + {found}", head=f"import os, sys\nsys.path.append('{site}')\nimport finder")
    assert_notices(bench, lambda: bench.write({file: ""}), file.removesuffix("1.pt"))
    assert not [entry for entry in bench.record()["loaded"] if "cuda" in entry]


def test_the_revision_that_the_hub_cache_resolves_a_name_to(bench, monkeypatch, tmp_path):
    def cache(home, revision, level):
        folder = f"../{home}/hub/models--lab--world"
        bench.write({f"{folder}/refs/main": revision * 40, f"{folder}/snapshots/{revision * 40}/w.bin": str(level)})
        monkeypatch.setenv("HF_HOME", str(tmp_path / home))

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    cache("hf", "a", 1)
    head = "from huggingface_hub import hf_hub_download"
    bench.model("int(open(hf_hub_download('lab/world', 'w.bin')).read())", head=head)
    assert_notices(bench, lambda: cache("hf", "b", 2), "the cached revision of lab/world")
    cache("another", "a", 1)
    assert (bench.once(), bench.level()) == ("reused", 1)


@pytest.mark.parametrize("new_place", ["moved.pt", "elsewhere/w.pt"])
def test_a_checkpoint_that_is_moved_and_kept_and_then_retrained(bench, new_place):
    bench.write({"w.pt": "1", "net.yaml": "weights: w.pt"})
    bench.model("int(open(open('net.yaml').read().split()[1]).read())")
    assert bench.once() == "generated"
    (bench.project.folder / "w.pt").unlink()
    bench.write({new_place: "1", "net.yaml": f"weights: {new_place}"})
    assert_asks(bench, "w.pt (it is gone)")
    keep_all(bench)
    assert bench.once() == "reused"
    bench.write({new_place: "2"})
    assert_asks(bench, new_place)


def test_a_checkpoint_in_the_table_may_move(bench):
    bench.write({"w.pt": "1"})
    level = "int(open(self.options['checkpoint']).read())"
    bench.model(level, options={"checkpoint": "w.pt"})
    assert bench.once() == "generated"
    (bench.project.folder / "w.pt").rename(bench.project.folder / "moved.pt")
    bench.model(level, options={"checkpoint": "moved.pt"})
    assert bench.once() == "reused"
    bench.write({"moved.pt": "2"})
    assert (bench.once(), bench.level()) == ("generated", 2)


def test_one_samples_own_side_file_asks_and_costs_one_rollout(bench):
    bench.project.samples(3)
    bench.write({f"depth/OV_s{index}.txt": "1" for index in range(3)})
    bench.model("int(open(f\"{self.options['depth']}/{request.sample}.txt\").read())", options={"depth": "depth"})
    bench.project.run()
    bench.write({"depth/OV_s0.txt": "2"})
    assert_asks(bench, "depth/OV_s0.txt")
    bench.project.run("--memtax-sample=OV_s0", "--memtax-regenerate")
    bench.project.memtax("keep", "--yes")
    assert everything(bench) == ["reused"] * 3
    assert (bench.count("rollouts"), bench.level("OV_s0"), bench.level("OV_s1")) == (4, 2, 1)


@pytest.mark.slow
@pytest.mark.parametrize("before", [None, "store/.keep", "store/vae.pt"])
@pytest.mark.parametrize("kind", ["class", "command"])
def test_a_first_load_that_downloads_into_its_model_folder(bench, before, kind):
    bench.write({before: ""} if before else {})
    load = "os.makedirs('store', exist_ok=True)\n"
    load += "if not os.path.exists('store/w.pt'): open('store/w.pt', 'w').write('1')"
    level = "int(open('store/w.pt').read())"
    if kind == "class":
        bench.model(level, head="import os", load=load, options={"model_dir": "store"})
    else:
        script(bench, level, "--model-dir", "store", head=load)
    for outcome in ("generated", "reused"):
        assert everything(bench) == [outcome] * 2
    bench.write({"store/w.pt": "2"})
    assert (bench.once(), bench.level()) == ("generated", 2)


def test_a_sweep_that_gains_a_value_and_so_renames_its_methods(bench):
    bench.write({"a/one.pt": "1", "a/two.pt": "2", "b/one.pt": "3"})
    level = "int(open(self.options['checkpoint']).read())"
    bench.project.samples(1)
    bench.model(level, sweep={"checkpoint": ["a/one.pt", "a/two.pt"]})
    bench.project.run()
    before = {path.name for path in bench.project.out.glob("res_*")}
    bench.model(level, sweep={"checkpoint": ["a/one.pt", "a/two.pt", "b/one.pt"]})
    assert "1 generated" in bench.project.run()
    with bench.run() as run:
        assert before - {case.method_folder.name for case in run.specs}


def test_a_machine_that_only_judges_may_lack_the_models_files(bench):
    bench.write({"net/w.pt": "1", "helper.py": "", "net.yaml": ""})
    level = "int(open(self.options['checkpoint'] + '/w.pt').read() + open('net.yaml').read())"
    bench.model(level, head="import helper", options={"checkpoint": "net"})
    bench.project.run()
    shutil.rmtree(bench.project.folder / "net")
    for name in ("helper.py", "net.yaml"):
        (bench.project.folder / name).unlink()
    assert "2 reused" in bench.project.run("--memtax-stored-only")
    bench.write({"net.yaml": "0"})
    assert "net.yaml changed" in bench.project.run("--memtax-stored-only", status=1)


def test_frames_are_stored_as_they_are_and_lossy_videos_are_reused(bench):
    noise = "np.random.default_rng(0).integers(0, 256, (16, 16, 3))"
    bench.model(noise)
    bench.project.configure({"adapter": "model.py:Model"}, lossless=False)
    assert bench.once() == "generated"
    bench.project.configure({"adapter": "model.py:Model"})
    assert read_config(bench.project.folder / "memtax.toml").lossless
    assert everything(bench) == ["reused", "generated"]
    assert [bench.record(sample)["method"]["lossless"] for sample in ("OV_s0", "OV_s1")] == [False, True]
    assert bench.level("OV_s1") == eval(noise)[0, 0, 0]


def test_a_file_that_the_model_made_from_its_weights_hides_no_new_weights(bench):
    weights(bench, 1, "ckpt/model.safetensors")
    bench.write({"ckpt/config.json": "{}"})
    head = f"import glob\n{LOAD}\nopen('ckpt/config.json')\nif not os.path.exists('made.npy'):\n"
    head += "    np.save('made.npy', load_file(glob.glob('ckpt/*.safetensors')[0])['v'])"
    script(bench, "np.load('made.npy')[0]", "--checkpoint", "ckpt", head=head)
    assert everything(bench) == ["generated"] * 2
    (bench.project.folder / "made.npy").unlink()
    assert everything(bench) == ["reused"] * 2
    weights(bench, 2, "ckpt/model.safetensors")
    assert (everything(bench, on_change="generate"), bench.level("OV_s1")) == (["generated"] * 2, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("link", "read"),
    [
        ("os.symlink('ckpt', 'in')", "in/w.pt"),
        ("os.symlink(file, 'in')", "in"),
        ("os.symlink(file, 'new'); os.symlink('run.log', 'in'); os.replace('new', 'in')", "in"),
        ("os.link(file, 'in')", "in"),
    ],
    ids=["folder", "file", "replaced", "hard"],
)
def test_weights_that_the_model_links_into_place_are_not_its_own(bench, link, read):
    bench.write({"ckpt/w.pt": "1", "run.log": ""})
    head = f"file = 'ck' + 'pt/w' + '.pt'\nif os.path.lexists('in'): os.unlink('in')\n{link}"
    script(bench, f"int(open({read!r}).read())", head=head)
    assert everything(bench) == ["generated"] * 2
    assert everything(bench) == ["reused"] * 2
    bench.write({"ckpt/w.pt": "2"})
    assert bench.once(on_change="generate") == "generated"
    assert (everything(bench, on_change="generate"), bench.level("OV_s1")) == (["reused", "generated"], 2)


def test_no_cache_variable_hides_a_folder_of_weights(bench, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(bench.project.folder / "models"))
    bench.write({"models/config.json": "1"})
    bench.model("int(open('models/config.json').read())", options={"checkpoint": "models"})
    assert_generates(bench, lambda: bench.write({"models/config.json": "2"}))


@pytest.mark.parametrize("out", [".", "run"])
def test_the_users_files_count_in_the_results_folder(bench, out):
    bench.write({f"{out}/net.yaml": "1"})
    bench.model(f"int(open('{out}/net.yaml').read())", head="import os", load=f"os.listdir('{out}')")
    bench.project.configure({"adapter": "model.py:Model"}, out=out)
    bench.project.out = bench.project.folder / out
    assert_notices(bench, lambda: bench.write({f"{out}/net.yaml": "2"}), "net.yaml")


def test_a_folder_that_is_emptied(bench):
    bench.write({"masks/a.png": ""})
    bench.model("2 - len(glob.glob('mas' + 'ks/*'))", head="import glob")
    assert_notices(bench, (bench.project.folder / "masks/a.png").unlink, "the names in masks/ (a.png)")


def test_a_file_that_leaves_a_folder_of_the_table_outside_the_project(bench, tmp_path):
    bench.write({"../loras/a.pt": "1", "../loras/b.pt": "1"})
    load = (
        "self.v = 3 - sum(bool(open(f'../loras/{name}.pt')) for name in 'ab' if os.path.exists(f'../loras/{name}.pt'))"
    )
    bench.model("self.v", head="import os", load=load, options={"lora": "../loras"})
    assert_notices(bench, (tmp_path / "loras/a.pt").unlink, "loras/a.pt (it is gone)")


def test_ignoring_the_names_in_one_folder_leaves_those_beneath_it(bench):
    bench.write({"ckpt/1.pt": ""})
    bench.model("len(os.listdir('ckpt'))", head="import os", load="os.listdir('.')", ignore=["names ."])
    assert_notices(bench, lambda: bench.write({"ckpt/2.pt": "", "notes.md": ""}), "the names in ckpt/ (2.pt)")


def test_without_its_caches_memtax_asks_about_a_watched_folder(bench):
    bench.write({"src/a.py": "X = 1"})
    bench.model(watch=["src"])
    assert bench.once() == "generated"
    shutil.rmtree(bench.project.out / ".memtax")
    assert bench.once() == "reused"
    shutil.rmtree(bench.project.out / ".memtax")
    bench.write({"src/a.py": "X = 1  # A comment."})
    assert_asks(bench, "src")


HERE = '$(cd "$(dirname "$0")" && pwd)'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("root", "lines", "change"),
    [
        (HERE, "export PYTHONPATH=$ROOT/src; W=$ROOT/runs/exp/1.pt", "runs/exp/1.pt"),
        (HERE, "export PYTHONPATH=$ROOT/src; W=$ROOT/runs/exp/1.pt", "src/net.py"),
        ('"$(dirname "$(realpath "${BASH_SOURCE[0]}")")"', 'W=$(ls "$ROOT"/runs/$2/*.pt | tail -1)', "runs/exp/2.pt"),
        ("$PWD", 'EXP=$2\nDIR=$ROOT/runs/${EXP}\nW=$DIR/$(cat "$DIR/latest.txt")', "runs/exp/latest.txt"),
        ("${TOP:-.}", "source $ROOT/conf/base.sh", "conf/base.sh"),
    ],
    ids=["untraced weights", "untraced code", "ls", "cat", "source"],
)
def test_paths_that_a_shell_wrapper_works_out(bench, root, lines, change):
    bench.write({"runs/exp/1.pt": "1", "runs/exp/0.pt": "2", "runs/exp/latest.txt": "1.pt", "src/net.py": "V = 0"})
    bench.write(
        {"conf/base.sh": "W=runs/exp/1.pt", "run.sh": f'ROOT={root}\n{lines}\npython "$ROOT"/infer.py "$1" "$W"'}
    )
    head = "import net" if "src" in lines else "class net: V = 0"
    bench.write({"infer.py": SCRIPT.format(head=head, level="net.V + int(open(sys.argv[2]).read())")})
    table = {"command": ["bash", "run.sh", "{out_dir}", "exp"], "gpus": 0, "ignore": ["rollouts.log"]}
    bench.project.configure(methods={"toy": table})
    texts = {"src/net.py": "V = 0 + 1", "runs/exp/latest.txt": "0.pt", "conf/base.sh": "W=runs/exp/0.pt"}
    assert everything(bench) == ["generated"] * 2
    bench.write({change: texts.get(change, "2")})
    question = assert_asks(bench, change.removesuffix("2.pt"))
    assert '"src"' not in question and '"runs"' not in question
    assert (bench.once(on_change="generate"), bench.level()) == ("generated", 2)
