import inspect
import math

import pytest

from memtax.core.errors import ConfigError
from memtax.models.catalog import BUILT_IN, built_in_class
from memtax.models.hydra import HyDRA
from memtax.models.options import check_options
from memtax.models.reworld import ReWorld

STEPS = [1, 1000], [0, 2.5, 4.0, True, "4", None]
SWITCH = [True, False], [1, "false"]
FROM_ONE = [1, 7.5], [0.5, "5", math.nan, math.inf, True]
POSITIVE = [0.01, 5], [0, -1, "5", math.nan, math.inf]
GIGABYTES = [0, 22.5, 1000], [-1, "auto"]
# For each option, values that 0.1.0 took and values that it refused.
VALUES = {
    "framepack": {"steps": STEPS, "guidance": FROM_ONE, "offload_below_gb": GIGABYTES, "preserved_gb": GIGABYTES}
    | dict.fromkeys(("camera_phrase", "teacache", "vae_tiling"), SWITCH),
    "hydra": {"steps": STEPS, "guidance": FROM_ONE, "shift": FROM_ONE, "vae_tiling": SWITCH},
    "i3dm": {"steps": STEPS, "guidance": POSITIVE, "units_per_metre": POSITIVE},
    "magicworld": {"steps": STEPS, "guidance": FROM_ONE, "window": ([5, 33, 81], [1, 80, 85, 33.0])}
    | dict.fromkeys(("teacache", "offload"), SWITCH),
    "reworld": {
        "memory": (["landmarks", "window"], ["landmark", False, ["window"]]),
        "first_frame": (["block", "single"], ["B"]),
        "budget_blocks": ([7, 36], [6, "12"]),
        "bank_blocks": ([6, 100], [5, 16.0]),
        "correct_first_pose": SWITCH,
        "steps": STEPS,
    },
    "worldkv": {
        "retrieval_frames": ([0, 3, 90], [10, -3, "18", 18.0]),
        "keep_ratio": ([0.01, 1], [0, 1.5, math.nan, "1"]),
        "bank_on_gpu": SWITCH,
        "max_area": ([1024, 921600], [480, 399360.0]),
    },
    "freeze": {"max_side": STEPS},
    "forget": {"max_side": STEPS, "context": STEPS},
    "recall": {"max_side": STEPS},
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_config_and_a_subclass_refuse_the_same_values_before_anything_loads(name):
    cls = built_in_class(name)

    class Subclass(cls):
        description = None

    parameters = inspect.signature(cls).parameters
    required = {name: "absent" for name, one in parameters.items() if one.default is one.empty}
    assert set(parameters) - set(required) - set(cls.description.paths) == set(VALUES[name])
    for option, (good, bad) in VALUES[name].items():
        for value in good:
            check_options(cls, {option: value})
        for value in bad:
            with pytest.raises(ConfigError, match=f"Option '{option}' is .*Set it to") as early:
                check_options(cls, {option: value})
            with pytest.raises(ConfigError) as late:
                Subclass(**required, **{option: value})
            assert str(late.value) == str(early.value)


def test_names_without_a_rule_are_ignored():
    check_options(HyDRA, {"checkpoint": 3, "own": "anything"})
    check_options(type("Own", (), {}), {"steps": 0})


def test_a_rule_that_depends_on_another_option_holds_for_a_default_too():
    class Passing(ReWorld):
        def __init__(self, device, repo, **options): ...

    for cls in (ReWorld, Passing):
        with pytest.raises(ConfigError, match=r"'bank_blocks' is 30\. Set it to a whole number, 31 or more"):
            check_options(cls, {"budget_blocks": 37})
