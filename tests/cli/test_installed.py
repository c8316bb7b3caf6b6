"""The built wheel, away from the checkout. Its dependencies are this environment's."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from itertools import islice
from pathlib import Path

import httpx

_CHECKOUT = Path(__file__).resolve().parents[2]
_PACKAGES = ("services/leveret", "registry/leveret_registry", "shared/leveret_core")


def test_the_wheel_is_whole_and_runs_the_demo_and_the_pages(tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, _CHECKOUT]
    subprocess.run(build, check=True, capture_output=True)
    (built,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(built) as wheel:
        wheel.extractall(tmp_path / "installed")
        assert set(wheel.namelist()) >= {
            path.relative_to((_CHECKOUT / package).parent).as_posix()
            for package in _PACKAGES
            for path in (_CHECKOUT / package).rglob("*")
            if path.is_file() and "__pycache__" not in path.parts
        }
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "installed")}, "text": True}
    found = subprocess.check_output([sys.executable, "-c", "import leveret; print(leveret.__file__)"], **away)
    assert found.startswith(str(tmp_path))

    leveret = [sys.executable, "-m", "leveret"]
    assert json.loads(subprocess.check_output([*leveret, "demo", "--json"], **away))["model"] == "demo/1"
    with subprocess.Popen(
        [*leveret, "ui", "--no-browser", "--json"], stdout=subprocess.PIPE, **away
    ) as pages:
        try:
            link = json.loads("".join(islice(pages.stdout, 3)))["url"]
            url, token = link.split("#token=")
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                assert "<title>Leveret" in client.get("/").text
                model = client.get("/v1/models/demo/versions/1", headers={"Authorization": f"Bearer {token}"})
                assert model.json()["model"] == "demo/1"
        finally:
            pages.send_signal(signal.SIGTERM)
    assert pages.returncode == 0
