"""A registry on a loopback port with a local broker, and members who talk to it as workers would."""

import contextlib
import tempfile
from pathlib import Path

import httpx

from leveret.client.registry import RegistryClient
from leveret_core.jobs.conversions import MAILBOX, ConversionRequest, Format
from leveret_core.jobs.events import Event, Facts, Progress
from leveret_core.jobs.manifest import ModelCard, Privacy
from leveret_core.jobs.names import new_job_id
from leveret_core.site.keys import Keys
from leveret_core.transport.bus import EVENTS, REGISTRY, REQUESTS, Address, Delivery
from leveret_core.transport.connect import connect
from leveret_core.transport.local import LocalHub
from leveret_registry import access, intake
from leveret_registry.server import running
from leveret_registry.settings import RegistrySettings

PARTIES = ("bank", "bureau", "analyst", "outsider")
KEYS = {party: Keys.generate(party) for party in PARTIES}
VERTICAL, HORIZONTAL = "hetero_nn", "homo_lr"
FORMATS = [
    Format(name="sklearn", aliases=["scikit-learn"], filename="sklearn.joblib", algorithms=["homo_lr"]),
    Format(name="lightgbm", filename="lgb.txt", algorithms=["homo_secureboost"]),
    Format(name="tensorflow", aliases=["tf"], filename="saved_model", folder=True, algorithms=["homo_lr"]),
    Format(name="onnx", filename="model.onnx", algorithms=["homo_lr"], available=False),
]


def event(job, serial=1, state="running", progress=None, error=None, **facts):
    usual = {
        "name": "credit",
        "algorithm": HORIZONTAL,
        "lead": "bank",
        "submitter": "analyst",
        "parties": {"bank": "guest", "bureau": "host"},
        "created_at": 1_800_000_000,
        "document": {"name": "credit"},
    }
    return Event(
        job=job,
        serial=serial,
        at=1_800_000_100,
        facts=Facts(**usual | facts),
        state=state,
        attempts=1,
        progress=Progress(**progress or {}),
        error=error,
    )


def card(algorithm=HORIZONTAL, **fields):
    parts = ["bank", "bureau"] if algorithm.startswith("hetero") else ["bank"]
    usual = {"task": "binary", "parts": parts, "privacy": Privacy(encryption="masks")}
    return ModelCard(algorithm=algorithm, **usual | fields)


class Bench:
    """`bench.bank`, `bench.operator` and so on are clients. `settings` override the registry's."""

    def __init__(self, **settings):
        self._overrides = settings
        self._held, self._server = contextlib.ExitStack(), contextlib.ExitStack()

    def __enter__(self):
        self.folder = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="leveret-")))
        self.hub = LocalHub(self.folder / "broker", [Address(REGISTRY, EVENTS), MAILBOX])
        self._held.callback(self.hub.close)
        usual = {
            "database_url": f"sqlite:///{self.folder}/registry.db",
            "store": self.folder / "objects",
            "broker_url": self.hub.url(REGISTRY),
            "port": 0,
            "access_file": self.folder / "access.json",
        }
        self.settings = RegistrySettings(**usual | self._overrides)
        cards = {party: keys.card for party, keys in KEYS.items()} | {"operator": None, "converter": None}
        self.tokens = {
            name: access.grant(self.settings.access_file, name, each) for name, each in cards.items()
        }
        self._held.enter_context(self._server)
        self.restart()
        return self

    def __exit__(self, *_):
        self._held.close()

    def stop(self):
        self._server.close()

    def restart(self):
        self.stop()
        server = self._server.enter_context(running(self.settings))
        self.url, self.registry = server.url, server.registry
        for name, token in self.tokens.items():
            client = RegistryClient(self.url, token, self.settings.ca_file)
            setattr(self, name, self._server.enter_context(client))
        self._plain = self._server.enter_context(httpx.Client(verify=False, trust_env=False, timeout=120))

    def http(self, method, path, as_="bank", headers=None, **options):
        signed_in = {"Authorization": f"Bearer {self.tokens[as_]}"} if as_ else {}
        return self._plain.request(method, self.url + path, headers=signed_in | (headers or {}), **options)

    def bus(self, login):
        return self._held.enter_context(contextlib.closing(connect(self.hub.url(login))))

    def deliver(self, body):
        """Hand the registry a message, and return once it has dealt with it."""
        intake.receive(self.registry, Delivery(body, None))

    def report(self, signer, job, *how, **more):
        self.deliver(KEYS[signer].sign(event(job, *how, **more)).to_bytes())

    def publish(self, signer, job, *how, **more):
        body = KEYS[signer].sign(event(job, *how, **more)).to_bytes()
        self.bus(signer).send(Address(REGISTRY, EVENTS), body, durable=True)

    def train(self, job, algorithm=HORIZONTAL, content=None, about=None, **facts):
        """All that a successful job sends. Returns its version's name."""
        self.report("bank", job, algorithm=algorithm, **facts)
        described = card(algorithm, **about or {})
        for party in described.parts:
            getattr(self, party).put_part(job, content or f"{party}'s part of {job}".encode())
        self.bank.put_card(job, described)
        self.report("bank", job, 2, "succeeded", algorithm=algorithm, **facts)
        return self.bank.job(job)["model"]

    def start_converter(self, work=None):
        """Announce `FORMATS` and give each request to `work`. Returns the growing list of requests."""
        requests = []

        def convert(delivery):
            requests.append(request := ConversionRequest.model_validate_json(delivery.body))
            (work or self.reverse)(request)

        self.converter.announce(FORMATS)
        self.bus("converter").listen(REQUESTS, convert)
        return requests

    def reverse(self, request, manifest=None):
        if bundle := self.converter.begin_conversion(request):
            self.converter.put_conversion(request, bundle[::-1], manifest)

    def objects(self):
        return sorted(self.folder.glob("objects/sha256/*/*"))

    def metric(self, name):
        lines = self.http("GET", "/metrics", None).text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"leveret_registry_{name} "))


def validated(bench, name, scores, data="usual", task="binary", rate=0.1, details=None, **settings):
    """A new version of `name` with these validation scores, from datasets whose fingerprint is `data`."""
    job = new_job_id()
    parties = {party: {"dataset": "rows", "label": "y"} for party in ("bank", "bureau")}
    about = {"privacy": settings.pop("privacy")} if "privacy" in settings else {}
    document = {"parties": parties, "validation_fraction": 0.2, "params": {"rate": rate}} | settings
    facts, read = {"name": name, "document": document}, {"datasets": {"rows": data}, "details": details or {}}
    for party in parties:
        bench.report(party, job, 1, "running", read, **facts)
    bench.bank.put_part(job, job.encode())
    bench.bank.put_card(job, card(task=task, metrics={"validate": scores}, **about))
    bench.report("bank", job, 2, "succeeded", read, **facts)
