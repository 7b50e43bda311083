"""What cannot change frames costs no rollout, and at most one question, whose `ignore` line ends it."""

import shutil
import subprocess

import pytest

from tests.support.reuse import (
    SCRIPT,
    assert_asks,
    assert_free,
    everything,
    keep_all,
    paste_ignore,
    script,
    wrapped,
)

TEXTS = {
    "helper.py": ("V = 1\n", "# The level.\nV = (\n    1\n)\n"),
    "net.yaml": ("steps: 4\n", "# Fast.\nsteps:   4  # or 8\n"),
    "net.json": ('{"steps": 4}', '{\n  "steps": 4\n}\n'),
    "net.toml": ("steps = 4\n", "# Fast.\nsteps=4\n"),
}


def append(bench, name, text):
    with (bench.project.folder / name).open("a") as file:
        file.write(text)


def test_comments_and_formatting(bench):
    bench.write({name: texts[0] for name, texts in TEXTS.items()})
    load = "[open(name).read() for name in (options['config'], 'net.json', 'net.toml')]"
    bench.model("V", head="from helper import V", load=load, options={"config": "net.yaml"}, watch=["net.toml"])
    assert_free(
        bench,
        lambda: bench.write({name: texts[1] for name, texts in TEXTS.items()}),
        lambda: append(bench, "model.py", "# A comment.\n"),
    )


def test_comments_in_a_script_and_its_wrapper(bench):
    wrapped(bench, 'python infer.py "$1"', "1")
    assert_free(bench, lambda: append(bench, "run.sh", "\n# A comment.\n"), lambda: append(bench, "infer.py", "# Too."))


def test_a_kept_print_that_is_taken_out_again(bench):
    def add_a_print():
        bench.model(roll="print('here')")
        keep_all(bench)

    bench.model()
    assert_free(bench, add_a_print, bench.model, lambda: bench.model(roll="print('here')"))


@pytest.mark.parametrize("size", [1, 2**21], ids=["small", "large"])
def test_chmod_on_a_checkpoint_in_mid_run(bench, size):
    bench.write({"w.pt": "1" * size})
    roll = "open(self.options['checkpoint']).read(1)\nos.system('chmod 6%s0 w.pt' % (4 * (request.prompt == 's0')))"
    bench.model(head="import os", roll=roll, options={"checkpoint": "w.pt"})
    assert_free(bench, lambda: (bench.project.folder / "w.pt").chmod(0o400))


@pytest.mark.parametrize("option", ["checkpoint", "folder"])
def test_what_the_model_never_reads_in_a_folder_that_an_option_names(bench, option):
    others = ["run/events.out.tfevents.1", "run/README.md", "run/optimizer.bin"]
    bench.write(dict.fromkeys([*others, "run/model.bin"], "1"))
    bench.model(f"int(open(self.options['{option}'] + '/model.bin').read())", options={option: "run"})
    assert_free(bench, lambda: bench.write(dict.fromkeys([*others, "run/logs/new.txt"], "2")))
    bench.write({"run/model.bin": "2"})
    assert (bench.once(), bench.level()) == ("generated", 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "shutil.copy('net.yaml', 'outputs/used.yaml'); shutil.copy('net.yaml', 'outputs'); open('outputs/net.yaml')",
        "np.save(f'outputs/{time.time()}.npy', np.ones(1)); os.listdir('outputs')",
        "cache = json.load(open('outputs/c.json')) if os.path.exists('outputs/c.json') else {}\n"
        "json.dump(cache | {str(time.time()): 1}, open('outputs/c.json', 'w'))",
        "open('outputs/c.txt', 'a').write('more'); open('outputs/c.txt').read()",
        "os.system('echo $$ > outputs/frame.png'); open('outputs/frame.png').read(); os.remove('outputs/frame.png')",
    ],
    ids=["copy", "latents", "prompt cache", "appended cache", "scratch"],
)
@pytest.mark.parametrize("kind", ["class", "command"])
def test_what_the_model_writes_in_a_folder_that_an_option_names(bench, code, kind):
    bench.write({"net.yaml": "steps: 4"})
    head, code = "import json, os, shutil, time", f"os.makedirs('outputs', exist_ok=True)\n{code}"
    if kind == "class":
        bench.model(head=head, roll=code, options={"model_outputs": "outputs"})
    else:
        script(bench, "1", "--save", "outputs", head=f"{head}\n{code}")
    assert_free(bench, lambda: None, lambda: shutil.rmtree(bench.project.folder / "outputs"))
    bench.project.samples(3)
    assert everything(bench) == ["reused", "reused", "generated"]
    assert everything(bench) == ["reused"] * 3


def test_what_the_model_writes_or_never_reads_under_its_checkout(bench):
    bench.write({"metric.py": "", "outputs/old.yaml": ""})
    bench.model(head="import time", roll="open(f'outputs/{time.time()}.yaml', 'w').write('a: 1')", repo=".")
    assert_free(bench, lambda: bench.write({"metric.py": "X = 1", "outputs/other.yaml": ""}))


@pytest.mark.parametrize("variable", ["TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"])
def test_a_compilers_cache_of_each_job(bench, monkeypatch, tmp_path, variable):
    def new_job(number):
        bench.write({f"../job{number}/kernel.json": str(number), "compiled/kernel.json": str(number)})
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / f"job{number}"))
        monkeypatch.setenv("SLURM_JOB_ID", str(number))

    head = "import os\nos.environ['TORCHINDUCTOR_CACHE_DIR'] = 'compiled'\nos.getenv('SLURM_JOB_ID')"
    roll = f"os.listdir(os.environ['{variable}']), open(os.environ['{variable}'] + '/kernel.json').read()"
    new_job(1)
    bench.model(head=head, roll=roll)
    assert_free(bench, lambda: new_job(2))


def test_variables_that_the_model_does_not_name(bench, monkeypatch):
    bench.model(head="import os, tempfile", load="dict(os.environ), os.getenv('HF_TOKEN'), tempfile.gettempdir()")
    assert_free(bench, lambda: [monkeypatch.setenv(name, "12345678") for name in ("HF_TOKEN", "TEMP", "UNRELATED")])


def test_a_tracer_in_a_container_reports_paths_that_the_host_lacks(bench, tmp_path):
    unshare = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs a mount namespace")
    bench.write({"../image/lib/net.py": "V = 0", "../image/net.yaml": "", "w.pt": "1"})
    inside, work = tmp_path / "opt", tmp_path / "workspace"
    inside.mkdir(), work.mkdir()
    head = f"sys.path.append('{inside}/lib')\nimport net\nopen('{inside}/net.yaml').read()"
    bench.write({"infer.py": SCRIPT.format(head=head, level="net.V + int(open('w' + '.pt').read())")})
    mounts = f'mount --bind ../ima"ge" {inside} && mount --bind . {work} && cd {work} && python infer.py "$0"'
    bench.project.configure(methods={"toy": {"command": [*unshare, "sh", "-c", mounts, "{out_dir}"], "gpus": 0}})
    assert_free(bench, lambda: None)
    bench.write({"w.pt": "2"})
    assert_asks(bench, "w.pt")


def test_a_wrapper_that_writes_a_job_file_for_each_sample(bench):
    wrapped(bench, 'echo "sample: $2" > job.yaml\npython infer.py "$1"', "1", head="open('job.yaml').read()")
    bench.project.samples(3)
    question = next(outcome for outcome in everything(bench) if outcome != "generated")
    assert paste_ignore(bench, question) == ["rollouts.log", "job.yaml"]
    assert set(everything(bench)) <= {"generated", "reused"}
    assert (everything(bench), bench.count("rollouts")) == (["reused"] * 3, 3)


def test_training_overwrites_a_default_checkpoint_that_is_not_used(bench):
    bench.write({"default.pt": "5", "chosen.pt": "1"})
    script(bench, "int(open('chosen.pt' or 'default.pt').read())")
    assert everything(bench) == ["generated"] * 2
    bench.write({"default.pt": "6"})
    assert paste_ignore(bench, assert_asks(bench, "default.pt")) == ["default.pt"]
    bench.write({"default.pt": "7"})
    assert (everything(bench), bench.count("rollouts")) == (["reused"] * 2, 2)


def test_a_sweeps_folder_gains_a_checkpoint_while_the_model_globs_for_its_yaml(bench):
    bench.project.samples(1)
    bench.write({"ckpt/1.pt": "1", "ckpt/2.pt": "2", "ckpt/net.yaml": ""})
    load = "open(glob.glob('ckpt/*.yaml')[0]).read(), open(options['checkpoint']).read()"
    bench.model(head="import glob", load=load, sweep={"checkpoint": "ckpt/*.pt"})
    assert everything(bench) == ["generated"] * 2
    bench.write({"ckpt/3.pt": "3"})
    question = bench.once()
    assert "the names in ckpt/ (3.pt) changed" in question
    assert paste_ignore(bench, question) == ["names ckpt"]
    assert (everything(bench), bench.count("rollouts")) == (["reused", "reused", "generated"], 3)
    bench.write({"ckpt/net.yaml": "steps: 2"})
    assert "ckpt/net.yaml changed" in bench.once()


def test_one_pattern_is_offered_for_many_files(bench):
    notes = [f"notes/{index}.txt" for index in range(60)]
    bench.write(dict.fromkeys([*notes, "notes/net.yaml"], "1"))
    bench.model(head="import glob", load="[open(name).read() for name in glob.glob('notes/*')]")
    assert everything(bench) == ["generated"] * 2
    bench.write(dict.fromkeys(notes, "2"))
    assert paste_ignore(bench, assert_asks(bench, "and 52 more")) == ["notes/*.txt"]
    assert everything(bench) == ["reused"] * 2


def test_a_wrapper_that_leaves_a_new_log_each_time(bench):
    wrapped(bench, 'mkdir -p logs\npython infer.py "$1" | tee logs/run_$$.log', "1")
    bench.write({"logs/earlier.log": ""})
    question = bench.once(on_change="generate")
    assert "only `ignore` helps" in question and "--memtax-on-change" not in question
    assert paste_ignore(bench, question) == ["rollouts.log", "logs/*.log"]
    assert everything(bench) == ["reused", "generated"]
