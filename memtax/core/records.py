"""The base of every value that is stored as JSON, and a check for the numbers that users write."""

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


def _refuse_boolean(value: object) -> object:
    """Pydantic would read `true` as 1."""
    if isinstance(value, bool):
        raise ValueError("expected a number, but got true or false")
    return value


Number = BeforeValidator(_refuse_boolean)
