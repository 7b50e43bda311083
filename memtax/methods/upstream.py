"""An import path of 0.1.0."""

from memtax.models import options as _options
from memtax.models.upstream import *  # noqa: F403

require_switches = _options.SWITCH.require


def require_at_least(least: int, *, whole: bool = False, **options: float) -> None:
    (_options.whole if whole else _options.number)(least).require(**options)
