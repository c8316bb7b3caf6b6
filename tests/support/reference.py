"""The reference material that may lie beside the checkout."""

from pathlib import Path

import pytest

REFERENCE = Path(__file__).resolve().parents[3] / "shared"
DATA = REFERENCE / "data"
JOBS = REFERENCE / "jobs"
FIXTURES = REFERENCE / "fixtures" / "fate"

needs_reference = pytest.mark.skipif(
    not DATA.is_dir(), reason="the reference data is not beside the checkout"
)
