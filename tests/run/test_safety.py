"""No secret is stored, `clean` deletes nothing that is wanted, and a saved run gates only its own paths."""

import json
import shutil
from pathlib import Path

import pytest

import memtax
from memtax.core.secrets import hide
from tests.support.project import Project

KEY = "k3y-of-the-lab-0123456789"
MODEL = """
import numpy as np
class Model:
    def __init__(self, device, api_key, hub):
        print("logging in with", api_key, hub)
        self.api_key = api_key
        self.environment = {"login": f"as {self.api_key}"}
    def rollout(self, request):
        assert request.prompt != "s1", f"refused: {self.api_key}"
        yield np.zeros((162, 16, 16, 3), np.uint8)
"""
SCRIPT = (
    "import sys, numpy as np\nprint(sys.argv)\nnp.save(sys.argv[1] + '/v.npy', np.zeros((162, 16, 16, 3), 'uint8'))"
)


def files_that_hold(text, folder):
    return [file for file in folder.rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


def test_a_secret_is_never_stored_or_shown_and_a_new_one_asks(project):
    (project.folder / "model.py").write_text(MODEL)
    (project.folder / "infer.py").write_text(SCRIPT)
    for key, generated in ((KEY, 3), (KEY.replace("lab", "new"), 0)):
        own = {"adapter": "model.py:Model", "gpus": 0, "options": {"api_key": key, "hub": {"password": f"pw-{key}"}}}
        command = ["python", "infer.py", "{out_dir}", f"--hf-token={key}a", "--api-key", f"{key}b"]
        project.configure(methods={"own": own, "script": {"command": command, "gpus": 0}})
        if not generated:
            asked = project.run(status=1)
            assert "a hidden value in api_key" in asked and "a hidden value in the command" in asked
            assert key not in asked and key not in project.memtax("keep", "--yes")
        ran = project.run(status=1)
        assert f"{generated} generated" in ran and "refused: <secret>" in ran
        assert key not in ran and key not in ran.junit.read_text()
        assert files_that_hold(key, project.out) == []


def test_no_kind_of_key_reaches_the_results_a_report_junit_or_the_job_summary(project, tmp_path):
    model = MODEL.replace("api_key, hub)", "fal_key, api_keys)").replace("= api_key", "= os.environ['LAB_API_KEY']")
    (project.folder / "model.py").write_text(f"import os{model}")
    (project.folder / "infer.py").write_text(SCRIPT)
    own = {
        "adapter": "model.py:Model",
        "gpus": 0,
        "options": {"fal_key": f"id:{KEY}", "api_keys": [f"{KEY}a", f"{KEY}b"]},
    }
    command = ["python", "infer.py", "{out_dir}", "-H", f"X-Api-Key: {KEY}c"]
    project.configure(methods={"own": own, "script": {"command": command, "gpus": 0}})
    summary = tmp_path / "summary.md"
    ran = project.run(status=1, LAB_API_KEY=f"{KEY}d", GITHUB_STEP_SUMMARY=str(summary))
    assert "refused: <secret>" in ran.failures().popitem()[1] and "refused" in summary.read_text()
    memtax.report(project.out, out=tmp_path / "report", max_previews=0)
    assert (tmp_path / "report/index.html").exists() and KEY not in ran
    assert files_that_hold(KEY, tmp_path) == [project.folder / "memtax.toml"]


@pytest.mark.slow
def test_a_secret_that_an_earlier_release_stored_reaches_no_report_and_costs_no_video(tmp_path):
    source = Path(__file__).parents[1] / "compatibility/project_0.2.0"
    project = Project.existing(shutil.copytree(source, tmp_path / "old"))
    for file in project.out.glob("res_*_own/**/*.json"):
        record = json.loads(file.read_text())
        info = record.get("method_info") or record.get("provenance", record)["method"]
        info["options"]["api_key"], info["fingerprint"]["option api_key"] = KEY, json.dumps(KEY)
        if "generation_key" in record:
            record["generation_key"] = "sha256:of the fingerprint with the secret"
        file.write_text(json.dumps(record))
    memtax.report(project.out, out=tmp_path / "report", max_previews=0, methods=["own"], tasks=["OV"])
    assert (tmp_path / "report/index.html").exists() and files_that_hold(KEY, tmp_path / "report") == []
    config = project.folder / "memtax.toml"
    config.write_text(config.read_text().replace('"model.ckpt" }', f'"model.ckpt", api_key = "{KEY}" }}'))
    assert "0 generated" in project.run("-k", "own and casm", "--memtax-baseline=")
    assert files_that_hold(KEY, project.out / "res_casm_test_own") == []


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (["sh", "-c", "HF_TOKEN=abcdefgh1 run --steps=4"], ["sh", "-c", "HF_TOKEN=<secret> run --steps=4"]),
        ("https://me:pass@host/v1?api_key=abcd1234&size=2", "https://<secret>@host/v1?api_key=<secret>&size=2"),
        ({"headers": ["Authorization: Bearer abcd.1234"]}, {"headers": ["Authorization: Bearer <secret>"]}),
        ({"apiKey": "abcd", "login": "hf_" + "a" * 34}, {"apiKey": "<secret>", "login": "<secret>"}),
        ({"fal_key": "id:secret", "api_keys": ["abcd"]}, {"fal_key": "<secret>", "api_keys": ["<secret>"]}),
        ({"api_key_prod": "abcd", "pwd": "efgh"}, {"api_key_prod": "<secret>", "pwd": "<secret>"}),
        (f'FAL_KEY = "{KEY}"\nnext=%3D{KEY}', 'FAL_KEY = "<secret>"\nnext=%3D<secret>'),
        ("run --password 'a few words'", "run --password '<secret>'"),
        (f"https://{KEY}@host", "https://<secret>@host"),
        (["curl", "-H", "X-Api-Key: abcd1234"], ["curl", "-H", "X-Api-Key: <secret>"]),
        ({"token": "sks", "max_tokens": 512, "tokenizer": "t5-base", "keyframes": "first"}, None),
        (["--api-key", "{api_key}", "--token-merge", "0.5000", "--password", "--fast"], None),
    ],
)
def test_what_counts_as_a_secret(given, shown):
    assert hide(given) == (shown or given)


def test_a_token_that_a_wrapper_sets_and_prints_is_hidden(project):
    (project.folder / "run.sh").write_text(f"set -x\nexport HF_TOKEN={KEY}\nfalse $1")
    project.configure(methods={"script": {"command": ["sh", "run.sh", "{out}"], "gpus": 0}})
    assert "HF_TOKEN=<secret>" in project.run(status=1)
    assert files_that_hold(KEY, project.folder) == [project.folder / "run.sh"]


def test_a_token_in_a_wrappers_url_reaches_no_record(project):
    (project.folder / "infer.py").write_text(SCRIPT)
    (project.folder / "run.sh").write_text('true https://host/$LAB_TOKEN/w.pt\npython infer.py "$1"')
    project.configure(methods={"script": {"command": ["sh", "run.sh", "{out_dir}"], "gpus": 0}})
    project.run(LAB_TOKEN=KEY)
    assert files_that_hold(KEY, project.folder) == []


def test_a_sweep_over_a_secret_is_refused(project):
    project.configure({"sweep": {"api_key": [KEY, KEY[::-1]]}})
    ran = project.run(status=4)
    assert "would put the secret `api_key` into folders' names" in ran and KEY not in ran


def test_clean_keeps_each_video_that_the_config_would_use(project):
    project.samples(1)
    project.configure(seeds=[1, 2])
    project.run()
    # Seed 2 takes the first place, and seed 1's only video is superseded.
    project.configure(seeds=[2, 1])
    project.run("-k", "seed2")
    project.memtax("clean", "--yes")
    assert "0 generated" in project.run()

    project.configure(seed=3)
    project.run()
    project.configure(seeds=[2, 1])
    project.memtax("clean", "--yes")
    assert "0 generated" in project.run()


def test_a_saved_run_of_another_path_is_refused(project):
    project.samples(1)
    project.configure(tasks={"wide": {"yaw": [0, 60, 0]}})
    project.run("-k", "wide", "--memtax-save-baseline=saved.json")
    project.configure(tasks={"wide": {"yaw": [0, 30, 0]}}, baseline="saved.json")
    assert "the camera path of wide/wide has changed" in project.run("-k", "wide", status=4)

    saved = json.loads((project.folder / "saved.json").read_text())
    del saved["paths"]
    (project.folder / "saved.json").write_text(json.dumps(saved | {"format_version": 2}))
    assert "the camera path of wide/wide has changed" in project.run("-k", "wide", status=4)
    assert len(project.events("start")) == 1
