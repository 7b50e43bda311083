"""What changes frames makes a video stale, what cannot does not, and what may is put to the user."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from memtax.config import read_config
from memtax.run import keep
from tests.runtime.bench import Bench
from tests.suite.project import Project

LOAD = "from safetensors.numpy import load_file"
SCRIPT = """
import sys
import numpy as np
{head}
np.save(sys.argv[1] + "/video.npy", np.full((162, 16, 16, 3), {level}, np.uint8))
"""


def weights(bench, level, name="model.safetensors"):
    (bench.project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    save_file({"v": np.array([level])}, bench.project.folder / name)


def wrapped(bench, line, level, head=""):
    bench.write({"run.sh": line + "\n", "infer.py": SCRIPT.format(level=level, head=head)})
    bench.project.configure(methods={"toy": {"command": ["sh", "run.sh", "{out_dir}"], "gpus": 0}})


def assert_follows(bench, change, level=2):
    assert (bench.once(), bench.level()) == ("generated", 1)
    assert bench.once() == "reused"
    change()
    assert (bench.once(), bench.level()) == ("generated", level)


def assert_asks(bench, what):
    rollouts = bench.count("rollouts")
    with bench.run() as run:
        # The second sample has no video yet, and waits for the answer too.
        for answer in run.cases():
            assert f"{what} changed" in answer and "`memtax keep toy`" in answer and "--memtax-regenerate" in answer
    assert bench.count("rollouts") == rollouts
    keep.keep(keep.propose("toy", bench.project.folder / "memtax.toml"))
    assert bench.once() == "reused"


@pytest.mark.parametrize(
    ("path", "table"),
    [
        ("'ckpt/model.safetensors'", {}),
        ("os.path.join('ck' + 'pt', 'model' + '.safe' + 'tensors')", {}),
        ("open('net.yaml').read().split()[1]", {}),
        ("options['net'] + '/model.safetensors'", {"options": {"net": "ckpt"}}),
    ],
    ids=["code", "worked out", "yaml", "option"],
)
def test_weights_that_safetensors_reads(bench, path, table):
    weights(bench, 1, "ckpt/model.safetensors")
    bench.write({"net.yaml": "weights: ckpt/model.safetensors"})
    bench.model("self.v", head=f"import os\n{LOAD}", load=f"self.v = load_file({path})['v'][0]", **table)
    assert_follows(bench, lambda: weights(bench, 2, "ckpt/model.safetensors"))


@pytest.mark.parametrize(
    ("path", "table"), [("'net.onnx'", {}), ("self.options['net']", {"options": {"net": "net.engine"}})]
)
def test_weights_that_only_compiled_code_reads(bench, path, table):
    bench.write({"net.onnx": "1", "net.engine": "1"})
    bench.model(f"int(subprocess.check_output(['cat', {path}]))", head="import subprocess", **table)
    assert_follows(bench, lambda: bench.write({"net.onnx": "2", "net.engine": "2"}))


def test_a_large_file_that_nothing_names_is_seen_while_compiled_code_holds_it(bench):
    bench.write({"plan": "1" * 2**21})
    load = "libc = ctypes.CDLL(None)\nfile, byte = libc.open(b'plan', 0), ctypes.create_string_buffer(1)\n"
    load += "libc.read(file, byte, 1)\nself.v = int(byte.raw)\n"
    load += (
        "while 'from_outside' not in open(os.environ['MEMTAX_MODEL_FOLDER'] + '/reads.jsonl').read(): time.sleep(0.02)"
    )
    bench.model("self.v", head="import ctypes, os, time", load=load, load_timeout=60)
    assert_follows(bench, lambda: bench.write({"plan": "2" * 2**21}))


def test_weights_that_a_shell_wrapper_names(bench):
    weights(bench, 1)
    line = 'HERE=$(dirname "$0")\npython -I infer.py "$1" "$HERE/model.safetensors"'
    wrapped(bench, line, "load_file(sys.argv[2])['v'][0]", LOAD)
    assert_follows(bench, lambda: weights(bench, 2))


@pytest.mark.parametrize("head", ["from net import V", "import importlib\nV = importlib.import_module('n' + 'et').V"])
def test_code_behind_a_wrapper_that_sets_its_own_pythonpath(bench, head):
    bench.write({"../lib/net.py": "V = 1"})
    wrapped(bench, 'export PYTHONPATH=../lib PYTHONDONTWRITEBYTECODE=1\npython infer.py "$1"', "V", head)
    if head.startswith("from"):
        assert_follows(bench, lambda: bench.write({"../lib/net.py": "V = 2"}))
    else:
        assert bench.once() == "generated"
        bench.write({"../lib/net.py": "V = 2"})
        assert "the source files in" in bench.once()


@pytest.mark.parametrize("name", ["ckpt/step_{}.pt", "ckpt/checkpoint-{}/model.bin", "step_{}.pt"])
def test_a_newer_checkpoint_in_a_listed_folder(bench, name):
    bench.write({name.format(1): "1"})
    bench.model(f"int(open(max(glob.glob({name.format('*')!r}))).read())", head="import glob")
    assert bench.once() == "generated"
    bench.write({"ckpt/train.log": "", "ckpt/tensorboard/events": "", "notes.txt": ""})
    assert bench.once() == "reused"
    bench.write({name.format(2): "2"})
    assert (bench.once(), bench.level()) == ("generated", 2)


def test_training_may_go_on_beside_a_model_that_has_loaded(bench):
    bench.write({"ckpt/1.pt": "0", "ckpt/2.pt": "1"})
    bench.model("self.v", head="import glob", load="self.v = int(open(max(glob.glob('ckpt/*.pt'))).read())")
    with bench.run() as run:
        assert run.case(0) == "generated"
        bench.write({"ckpt/3.pt": "2"})
        (bench.project.folder / "ckpt/1.pt").unlink()
        assert (run.case(1), bench.level("OV_s1")) == ("generated", 1)
    assert (bench.once(), bench.level()) == ("generated", 2)


def test_weights_that_a_script_names_and_does_not_load_stop_no_run(bench):
    bench.write({"default.pt": "5", "chosen.pt": "1"})
    wrapped(bench, 'python infer.py "$1"', "int(open('chosen.pt' or 'default.pt').read())")
    bench.project.configure(methods={"toy": {"command": ["python", "infer.py", "{out_dir}"], "gpus": 0}})
    with bench.run() as run:
        assert run.case(0) == "generated"
        bench.write({"default.pt": "6"})
        assert run.case(1) == "generated"
    assert_asks(bench, "default.pt")


def test_a_checkpoint_that_becomes_the_newest_is_asked_about(bench):
    bench.write({"ckpt/best.pt": "5", "ckpt/last.pt": "1"})
    os.utime(bench.project.folder / "ckpt/best.pt", (1e9, 1e9))
    bench.model("int(open(max(glob.glob('ckpt/*.pt'), key=os.path.getmtime)).read())", head="import glob, os")
    assert bench.once() == "generated"
    bench.write({"ckpt/best.pt": "6"})
    assert_asks(bench, "the files in ckpt/")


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
    assert_follows(bench, lambda: cache("hf", "b", 2))
    cache("another", "a", 1)
    assert (bench.once(), bench.level()) == ("reused", 1)


def test_weights_that_appear_where_the_model_looked_for_them(bench):
    bench.model("1 + os.path.exists('lora' + '.safe' + 'tensors')", head="import os")
    assert bench.once() == "generated"
    weights(bench, 1, "lora.safetensors")
    assert_asks(bench, "lora.safetensors")


def test_a_variable_that_the_models_own_code_reads(bench, monkeypatch):
    others = ("SLURM_JOB_ID", "MASTER_PORT", "HF_TOKEN")
    load = f"[os.environ.get(name) for name in {others}]\ndict(os.environ), os.environ.copy(), tempfile.gettempdir()"
    bench.model("int(os.getenv('STEPS', 1))", head="import os, tempfile", load=load)
    assert bench.once() == "generated"
    for name in (*others, "TEMP", "UNRELATED"):
        monkeypatch.setenv(name, "12345678")
    assert bench.once() == "reused"
    monkeypatch.setenv("STEPS", "2")
    assert_asks(bench, "the environment variable STEPS")


def test_a_variable_that_a_wrapper_expands(bench, monkeypatch):
    wrapped(bench, 'python infer.py "$1" "${STEPS:-1}"', "int(sys.argv[2])")
    assert bench.once() == "generated"
    monkeypatch.setenv("STEPS", "2")
    assert_asks(bench, "the environment variable STEPS")


def test_the_version_of_a_package_that_the_model_imports(bench, tmp_path):
    site = tmp_path / "env/site-packages"

    def install(package, name, version, code):
        for old in site.glob(f"{name}-*"):
            shutil.rmtree(old)
        info = f"{name}-{version}.dist-info"
        record = f"{package}/__init__.py,sha256=x,1\n{info}/RECORD,,\n"
        files = {f"{package}/__init__.py": code, f"{info}/METADATA": f"Name: {name}\nVersion: {version}\n"}
        bench.write({site / path: text for path, text in (files | {f"{info}/RECORD": record}).items()})

    install("sampler", "nice_sampler", "1.0", "import bars")
    install("bars", "bars", "1.0", "")
    bench.model(head=f"import sys\nsys.path.append({str(site)!r})\nimport sampler")
    assert bench.once() == "generated"
    install("bars", "bars", "2.0", "")
    install("sampler", "nice_sampler", "1.0+cpu", "import bars")
    assert bench.once() == "reused"
    install("sampler", "nice_sampler", "1.1", "import bars")
    assert_asks(bench, "the package nice_sampler (1.0 → 1.1)")
    bench.write({site / "sampler/__init__.py": "patched = True"})
    assert "the package nice_sampler (1.1 → 1.1, edited" in bench.once()


def test_what_the_model_writes_or_never_reads_under_its_checkout(bench):
    bench.write({"metric.py": "", "outputs/old.yaml": ""})
    roll = "os.listdir('outputs')\nopen(f'outputs/{time.time()}.yaml', 'w').write('a: 1')"
    bench.model(head="import os, time", roll=roll, repo=".")
    with bench.run() as run:
        assert run.cases() == ["generated"] * 2
    bench.write({"metric.py": "# edited", "outputs/other.yaml": ""})
    with bench.run() as run:
        assert run.cases() == ["reused"] * 2


def test_a_checkouts_code_that_is_run_and_its_cuda_source(bench):
    bench.write({"../repo/net.py": "V = 1", "../repo/kernel.cu": ""})
    bench.model("__import__('n' + 'et').V", repo="../repo")
    assert_follows(bench, lambda: bench.write({"../repo/net.py": "V = 2"}))
    bench.write({"../repo/kernel.cu": "// edited"})
    assert_asks(bench, "the source files in its checkout")


@pytest.mark.parametrize("before", [None, "store/.keep", "store/vae.pt"])
@pytest.mark.parametrize("kind", ["class", "command"])
def test_a_first_load_that_downloads_into_its_model_folder(bench, before, kind):
    bench.write({before: ""} if before else {})
    load = (
        "os.makedirs('store', exist_ok=True)\nif not os.path.exists('store/w.pt'): open('store/w.pt', 'w').write('1')"
    )
    level = "int(open('store/w.pt').read())"
    if kind == "class":
        bench.model(level, head="import os", load=load, options={"model_dir": "store"})
    else:
        bench.write({"infer.py": SCRIPT.format(level=level, head=f"import os\n{load}")})
        command = ["python", "infer.py", "{out_dir}", "--model-dir", "store"]
        bench.project.configure(methods={"toy": {"command": command, "gpus": 0}})
    for outcome in ("generated", "reused", "reused"):
        with bench.run() as run:
            assert run.cases() == [outcome] * 2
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
    assert before - {case.method_folder.name for case in bench_cases(bench)}


def bench_cases(bench):
    with bench.run() as run:
        return run.specs


@pytest.mark.parametrize("spelling", ["'../lib'", "str(Path(__file__).parents[1] / 'lib')", "absolute"])
def test_a_copy_of_a_project_goes_by_the_library_that_it_would_load(bench, tmp_path, spelling):
    bench.write({"../lib/net.py": "V = 1"})
    folder = repr(str(tmp_path / "lib")) if spelling == "absolute" else spelling
    bench.model("V", head=f"import sys\nfrom pathlib import Path\nsys.path.append({folder})\nfrom net import V")
    assert bench.once() == "generated"
    shutil.copytree(tmp_path / "lib", tmp_path / "copy/lib")
    copy = Bench(Project.existing(shutil.copytree(bench.project.folder, tmp_path / "copy/project")))
    bench.write({"../lib/net.py": "V = 2"})
    assert (copy.once(), copy.level()) == (("generated", 2) if spelling == "absolute" else ("reused", 1))
    copy.write({"../lib/net.py": "V = 3"})
    assert (copy.once(), copy.level()) == (("reused", 2) if spelling == "absolute" else ("generated", 3))


def test_frames_are_stored_as_they_are_and_lossy_videos_are_reused(bench):
    noise = "np.random.default_rng(0).integers(0, 256, (16, 16, 3))"
    bench.model(noise)
    bench.project.configure({"adapter": "model.py:Model"}, lossless=False)
    assert bench.once() == "generated"
    bench.project.configure({"adapter": "model.py:Model"})
    assert read_config(bench.project.folder / "memtax.toml").lossless
    with bench.run() as run:
        assert run.cases() == ["reused", "generated"]
    assert [bench.record(sample)["method"]["lossless"] for sample in ("OV_s0", "OV_s1")] == [False, True]
    assert bench.level("OV_s1") == eval(noise)[0, 0, 0]


@pytest.mark.slow
def test_the_tracer_leaves_torch_as_it_is(tmp_path):
    scope = {"homes": [str(tmp_path)], "own": [], "data": [], "foreign": []}
    (tmp_path / "scope.json").write_text(json.dumps(scope))
    (tmp_path / "model.py").write_text(
        "import os, shutil, torch, safetensors.torch\n"
        "f = torch.compile(lambda x: x + len(os.environ.get('STEPS', '')), backend='eager', fullgraph=True)\n"
        "torch.save(f(torch.ones(1)), 'a.pt'); shutil.copy2('a.pt', 'b.pt'); torch.load('b.pt')\n"
        "safetensors.torch.save_file({'v': torch.ones(1)}, 'c.safetensors')\n"
        "assert isinstance(safetensors.safe_open('c.safetensors', 'pt'), safetensors.safe_open)\n"
    )
    start = f"from memtax.models.process import tracer; tracer.start({str(tmp_path)!r}); import model"
    subprocess.run([sys.executable, "-c", start], cwd=tmp_path, check=True)
    entries = [json.loads(line) for line in (tmp_path / "reads.jsonl").read_text().splitlines()]
    assert {str(tmp_path / name) for name in ("a.pt", "c.safetensors")} <= {entry.get("written") for entry in entries}
