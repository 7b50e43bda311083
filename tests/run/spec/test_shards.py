"""Splitting a run by hand."""

from collections import Counter

import pytest

from memtax.config import read_config
from memtax.run.context import Context
from memtax.run.spec.shards import shard
from tests.support.project import TOY


def test_shards_partition_the_cases_evenly_by_cost(project):
    ids = [("A", index) for index in range(11)] + [("OV", index) for index in range(30)]
    (project.folder / "samples.jsonl").write_text("\n".join(f'{{"mode": "{m}", "id": "{i}"}}' for m, i in ids))
    project.configure(methods={"a": TOY, "b": TOY, "x": {"videos": "x"}, "y": {"videos": "y"}})
    file = project.folder / "memtax.toml"
    specs = list(Context(file, read_config(file), print).cases.values())
    for count in (1, 3, 7, 200):
        parts = [shard(specs, index, count) for index in range(1, count + 1)]
        assert Counter(spec for part in parts for spec in part) == Counter(specs)
        for method in "abxy":
            costs = [sum(s.sample.task.frames for s in part if s.method.name == method) for part in parts]
            assert max(costs) - min(costs) <= (324 if count > 41 else 162)
        for part in parts:
            x, y = ({s.sample.id for s in part if s.method.name == method} for method in "xy")
            assert x == y
        assert shard(specs[::-1], 1, count) == parts[0][::-1]


@pytest.mark.slow
def test_three_shards_give_the_csvs_of_one_run(project):
    project.samples(7)
    project.configure(metrics=["psnr"], threshold={"min_psnr": 20})
    project.run("--memtax-out=whole")
    for process in [project.start(f"--memtax-shard={index}/3", CI="true") for index in (1, 3)]:
        project.finish(process)
    failures = project.run("--memtax-stored-only", status=1).failures()
    assert set(failures) == {"test_case[toy-OV_s1]", "test_case[toy-OV_s4]", "mean[casm-toy-all]"}
    assert "has no current result: it has no video yet" in failures["test_case[toy-OV_s1]"]

    project.run("--memtax-shard=2/3", CI="true")
    assert project.csvs() == project.csvs("whole")
    assert len(project.events("start")) == 14
