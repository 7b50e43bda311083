"""Which frames of a clip are a sample's ground truth."""

from memtax.core.records import Record


class PlayedFrames(Record):
    """`first` and `last` count from 0, and are both played."""

    first: int
    last: int
    stride: int = 1
    cycle: bool = False
    """Whether it then plays backwards to `first`."""

    @property
    def indices(self) -> tuple[int, ...]:
        out = tuple(range(self.first, self.last + 1, self.stride))
        return out + out[-2::-1] if self.cycle else out
