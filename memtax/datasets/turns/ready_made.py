"""The tasks that an empty table in the config names: for each suite, its tasks' yaw at each chunk boundary."""


def _linger(pause: int) -> list[float]:
    """The input is out of view during the first pause, and what the model invented at 90° during the second."""
    return [0, *[90] * (1 + pause), *[0] * (1 + pause), 90]


READY_MADE: dict[str, dict[str, list[float]]] = {
    "spin": {"spin": [0, 90, 180, 270, 360, 450, 540]},
    "linger": {f"pause{pause}": _linger(pause) for pause in range(4)},
}
