"""Small result folders, written through the schema and the store."""

import numpy as np

from memtax.core.protocol import modes_of, pair_frames
from memtax.media.write import write_video
from memtax.metrics.memory import GAIN_VERSION
from memtax.metrics.scores import CameraCheck, PerFrame
from memtax.models.description import Labels
from memtax.store.layout import MANIFEST, method_folder, write_record, write_result
from memtax.store.schema import Manifest, ManifestEntry, MethodInfo, Provenance, Result, ScoringInfo, Timings

FRAMES = 9
HOSTILE = """</script><script>window.hacked = 1</script><img src=x onerror="window.hacked = 1"> & "é" {{ 7*7 }}"""


def add_method(out, method, samples, *, suite="casm", demo=False, memory=None, seed=42, absent=(), **scoring):
    """`samples` maps each id to its SSIM, to the fields of its result, or to None for one that was not run."""
    made = {"seed": seed, "sweep": scoring.pop("sweep", None), "lossless": scoring.pop("lossless", None)}
    made["options"] = scoring.pop("options", {})
    folder = method_folder(out, suite, method)
    info = MethodInfo(kind="generated", adapter="model.py:Model", labels=Labels(memory=memory), **made)
    if scoring.get("revisit_gain"):
        scoring.setdefault("definition", {"gain_version": str(GAIN_VERSION)})
    scoring = ScoringInfo(**{"profile": "memtax", "metrics": ["psnr", "ssim", "lpips"], "camera_check": True} | scoring)
    entries = []
    for sample, given in samples.items():
        prefix = sample.partition("_")[0]
        mode = prefix if prefix in modes_of(suite) else modes_of(suite)[-1]
        entries.append(ManifestEntry(sample=sample, mode=mode))
        if given is not None:
            fields = given if isinstance(given, dict) else {"ssim": given}
            write_result(folder / sample, _result(suite, method, sample, mode, info, scoring, **fields))
    manifest = Manifest(
        suite=suite,
        method=method,
        settings_key="current",
        method_info=info,
        scoring=scoring,
        demo=demo,
        samples=entries,
        absent=list(absent),
    )
    write_record(folder / MANIFEST, manifest)
    return folder


def _result(suite, method, sample, mode, info, scoring, ssim=0.5, inputs=None, environment=None, **fields):
    """Unless given, PSNR is 40 × SSIM and 1−LPIPS is half of SSIM."""
    closure = mode in ("A", "OV")
    scores = {"ssim": ssim, "psnr": fields.pop("psnr", 40 * ssim), "lpips": fields.pop("lpips", 1 - ssim / 2)}
    frames = fields.pop("frames", FRAMES)
    compared = [frames - 1] if closure else list(range(frames))
    paired = pair_frames(frames, fields["reference_frames"]) if fields.get("reference_frames") else compared
    curves = {name: None if value is None else [value] * len(compared) for name, value in scores.items()}
    provenance = Provenance(
        protocol_version=1,
        method=info,
        scoring=scoring,
        settings_key="current",
        generation_key=None,
        scoring_key=f"{method}/{sample}",
        scored_inputs=inputs or {},
        environment=environment or {},
    )
    usual = {
        "prompt": "A quiet street.",
        "comparison": "closure" if closure else "all",
        "closure_reference": "frame0" if closure else None,
        "capped_frames": 0,
        "size": (64, 36),
        "video": "video.mp4",
        "phases": {},
        "timings": Timings(),
        "per_frame": PerFrame(frame=compared, reference_frame=paired, **curves),
        **dict.fromkeys(["scene", "start_frame", "hfov", "reference_frames", "reference_end", "camera"]),
    }
    identity = {"suite": suite, "method": method, "sample": sample, "mode": mode, "frames": frames}
    return Result(**identity, **scores, **usual | fields, provenance=provenance)


def add_seeds(folder, sample, fields):
    """Give a method's only sample more seeds. `fields` has, by seed, what differs from the first."""
    first = Result.read(folder / sample / "metrics.json")
    for seed, own in fields.items():
        made = first.provenance.model_copy(update={"method": first.provenance.method.model_copy(update={"seed": seed})})
        write_result(folder / sample / f"seed_{seed}", first.model_copy(update={**own, "provenance": made}))
    write_record(folder / MANIFEST, Manifest.read(folder / MANIFEST).model_copy(update={"seeds": [42, *fields]}))


def camera(flag=None, turnaround=4):
    return CameraCheck(flag, None, 0.4 if flag else 44.0, 45.0, "yaw", 52.67, False, turnaround)


def level(frame):
    """The grey of each frame of a ramp, which tells the frame's number."""
    return 30 + 24 * frame


def ramp(frames=FRAMES, size=(64, 36)):
    return np.stack([np.full((size[1], size[0], 3), level(frame), np.uint8) for frame in range(frames)])


def add_video(path, *, fps=16, lossless=False, **shape):
    write_video(path, [ramp(**shape)], fps=fps, lossless=lossless)
    return path
