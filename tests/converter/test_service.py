import json
import os
import signal
import subprocess
import sys
import threading

import httpx
import psutil
import pytest
import yaml

from leveret.converter import child, process
from leveret.converter.service import load_settings
from leveret_core.data.preprocess import Preprocessor
from leveret_core.errors import InputError, LeveretError
from tests.converter import made_up
from tests.support.servers import eventually, free_ports


def convert(bundle=b"", format_name="sklearn", stop=None):
    return process.convert_apart(bundle, format_name, 120, stop or threading.Event())


def run_instead(monkeypatch, script):
    """Have the conversion's process run `script` where it would convert."""
    program = f"import os, time\nfrom leveret.converter import child\ndef work(*_): {script}\n"
    monkeypatch.setattr(
        process, "_COMMAND", (sys.executable, "-c", program + "child._convert = work\nchild.main()")
    )


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("bytearray(1 << 60)", "ran out of memory"),
        (
            "raise KeyError('/a/path')",
            r"^The conversion failed with KeyError\. The converter's log says where\.$",
        ),
        ("os.kill(os.getpid(), 15)", r"crashed \(Terminated"),
        ("os._exit(7)", r"crashed \(exit status 7\)"),
    ],
)
def test_a_conversion_that_goes_wrong_gives_its_reason(monkeypatch, script, reason):
    run_instead(monkeypatch, script)
    with pytest.raises(LeveretError, match=reason):
        convert()


def test_a_damaged_bundle_gives_its_reason():
    with pytest.raises(LeveretError, match="not a Leveret model bundle, or it is damaged"):
        convert(b"junk")


def test_the_service_refuses_a_sites_own_code_with_the_way_to_get_the_model():
    network = [{"layer": "CustModel", "module_name": "own_nets", "class_name": "Gated"}]
    model = made_up.bundle("homo_nn", Preprocessor(), {}, {"network": network}, [0, 1])
    with pytest.raises(LeveretError, match=r"never runs.*--format native.*custom_modules=\['own_nets'\]"):
        convert(model.to_bytes(), "pytorch")


def test_stopping_ends_the_conversions_process_and_removes_its_files(monkeypatch, tmp_path):
    note, stop = tmp_path / "note", threading.Event()
    run_instead(monkeypatch, f"os.symlink(f'{{os.getpid()}} {{_[1]}}', {str(note)!r}); time.sleep(600)")
    threading.Thread(target=lambda: eventually(note.is_symlink) and stop.set(), daemon=True).start()
    with pytest.raises(process.Stopping):
        convert(stop=stop)
    pid, folder = os.readlink(note).split(" ", 1)
    assert not psutil.pid_exists(int(pid)) and not os.path.exists(folder)


def test_a_conversions_process_ends_when_its_service_is_gone(monkeypatch, tmp_path):
    run_instead(monkeypatch, "time.sleep(600)")
    assert subprocess.run([*process._COMMAND, "sklearn", tmp_path], input=b"", timeout=120).returncode == 1
    assert not (tmp_path / child.FAILURE).exists()


def write_settings(folder, **settings):
    document = {"broker_url": "amqp://broker.example.org", "registry_token": "hush", **settings}
    (folder / "converter.yaml").write_text(yaml.safe_dump(document))
    return folder / "converter.yaml"


def test_settings_anchor_the_authority_and_refuse_an_unknown_key(tmp_path):
    given = {"registry_url": "https://registry.example.org", "ca_file": "ca.pem"}
    assert load_settings(write_settings(tmp_path, **given)).ca_file == tmp_path / "ca.pem"
    with pytest.raises(InputError, match="Did you mean 'timeout_seconds'"):
        load_settings(write_settings(tmp_path, **given, timeout_second=5))


def test_started_before_its_servers_it_says_what_it_waits_for_and_stops_on_sigterm(tmp_path):
    with free_ports() as port, (tmp_path / "log").open("w") as log:
        config = write_settings(
            tmp_path,
            broker_url=f"amqp://converter:hush@127.0.0.1:{port + 1}/",
            registry_url=f"http://127.0.0.1:{port + 2}",
        )
        command = [sys.executable, "-m", "leveret", "converter", "--metrics-port", str(port)]
        with subprocess.Popen(
            command, stderr=log, env={**os.environ, "LEVERET_CONFIG": str(config)}
        ) as service:
            try:
                for waited_for in ("Waiting for the broker", "Waiting for the registry"):
                    eventually(lambda text=waited_for: text in (tmp_path / "log").read_text(), waited_for)
                metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=60).text
                service.send_signal(signal.SIGTERM)
                assert service.wait(60) == 0
            finally:
                service.kill()
    assert "leveret_broker_connected 0.0" in metrics
    lines = (tmp_path / "log").read_text().splitlines()
    assert all(json.loads(line)["service"] == "converter" and "hush" not in line for line in lines)
