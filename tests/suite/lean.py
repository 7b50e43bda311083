"""A project for tests of the harness, in which scores hardly matter."""

from tests.suite.project import Project


class LeanProject(Project):
    """Without the revisit gain, which takes ten times as long as the rest of a toy video's scoring."""

    def configure(self, toy=None, **keys):
        super().configure(toy, **{"revisit_gain": False} | keys)
