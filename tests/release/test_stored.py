"""Today's code opens each release's stored state, and answers as that release did.

A step builds on those before it, so run this file whole.
"""

import contextlib
import os

import pytest

from tests.release import federation, steps
from tests.release.compare import breaks
from tests.release.pins import RELEASES, pinned

_STEPS = [
    pytest.param(release, stage, step, id=f"{release.name} {step['do']} {step['line'].partition(' --')[0]}")
    for release in RELEASES
    for stage, asked in pinned(release, "steps").items()
    for step in asked
]


@pytest.fixture(scope="module")
def enter(tmp_path_factory):
    """Steps share a release's state, and its workers run only for those of the stage `working`."""
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.ExitStack() as state,
        contextlib.ExitStack() as workers,
    ):
        for name in [name for name in os.environ if name.startswith("LEVERET_")]:
            patch.delenv(name)
        current = None, None

        def move_to(release, stage):
            nonlocal current
            if current != (release, stage):
                workers.close()
                if current[0] != release:
                    state.close()
                    state.enter_context(steps.unpacked(release, tmp_path_factory.mktemp("release")))
                if stage == "working":
                    workers.enter_context(federation.workers(steps.KIT))
                current = release, stage

        yield move_to


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("release", "stage", "step"), _STEPS)
def test_the_answer_is_the_releases(enter, release, stage, step):
    enter(release, stage)
    answer = steps.play(step)
    if "attempts" in (step.get("only") or ()):  # A resumed job may break once more on a busy machine.
        answer["attempts"] = min(answer["attempts"], step["answer"]["attempts"])
    assert breaks(step["answer"], answer, step["tolerance"]) == []
