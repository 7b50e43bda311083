import pytest

from tests.runtime.conftest import bench, project  # noqa: F401

pytest.register_assert_rewrite("tests.reuse.support")
