"""The tasks that an empty table in the config names: for each suite, its tasks' yaw at each chunk boundary."""

READY_MADE: dict[str, dict[str, list[float]]] = {
    "spin": {"spin": [0, 90, 180, 270, 360, 450, 540]},
}
