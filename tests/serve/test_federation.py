"""Serving over the real broker, while the things around it fail."""

import pytest

from leveret.client.workspace import Federation
from leveret.serve.service import Service
from leveret_core.errors import LeveretError
from tests.support import jobs
from tests.support.servers import eventually
from tests.support.serving import Caller, assert_alike, batch_predictions, command, problem, train


def test_serving_outlasts_its_host_its_connection_and_the_registry(federation, tmp_path):
    federation.add_data(*jobs.write_data(tmp_path / "data").iterdir())
    federation.start("bank", "bureau")
    with Federation(federation.site("bank")) as bank, Federation(federation.site("bureau")) as bureau:
        model = train(bank, jobs.vertical("served-for-real"))
        truth = batch_predictions(bank, model, {"bank": "left", "bureau": "right"})
        bank.registry.set_alias(model, "live")
        federation.edit_site("bureau", policy={"allow_serving": False})
        with pytest.raises(LeveretError, match=r"policy\.allow_serving"):
            Service(bank, model)
        with pytest.raises(LeveretError, match="Only its guest, bank, may serve"):
            Service(bureau, model)
    federation.edit_site("bureau", policy={"allow_serving": True})

    arguments = "served-for-real@live", "--site", federation.site("bank")
    with command(*arguments) as (process, url), Caller(url, federation.token("bank")) as caller:
        assert_alike(caller.until(200, *truth).json()["predictions"], truth)

        federation.stop("registry")
        eventually(lambda: "leveret_serve_up_to_date 0.0" in caller.get("/metrics").text)
        assert_alike(caller.predictions("0007"), truth)
        federation.start("registry")

        federation.cut_connections("bank")
        eventually(lambda: not caller.get("/readyz").is_success)
        assert_alike(caller.until(200, "0007").json()["predictions"], truth)

        federation.kill("bureau")
        absent = problem(caller.until(503, "0007"), 503)
        assert absent["party"] == "bureau" and "bureau" in absent["detail"]
        assert caller.get("/healthz").is_success and not caller.get("/readyz").is_success
        federation.start("bureau")
        assert_alike(caller.until(200, "0007").json()["predictions"], truth)

        process.terminate()
        assert process.wait(60) == 0
        audit = federation.load_site("bureau").state_dir / "audit.jsonl"
        eventually(lambda: '"rows": 1, "error": null' in audit.read_text(), "the goodbye")
