"""A sample of everything that travels, for `make` to encode with a release's code."""

import base64

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from leveret_core.site.keys import Keys
from leveret_core.wire import envelope
from leveret_core.wire.messages import Message, encode
from tests.release.finding import defined, modules_with

KEYS = Keys("bank", bytes(range(32)))
CIPHER = AESGCM(bytes(range(32)))
FRAME = envelope.Envelope("job", 2, "bank", "bureau", envelope.Kind.LAST, 7)

_FAILURE = {"code": "policy", "party": "bureau", "message": "No."}
_POINTS, _VALUES = np.arange(64, dtype=np.uint8).reshape(2, 32), np.array([[0.5, -1.0]], np.float32)
_MASK, _WORDS = np.array([True, False]), np.array([1, 2**63], np.uint64)
_OPAQUE = {"bytes": b"\0\1", "tensor": torch.tensor([[1.5, -2]], dtype=torch.bfloat16), "list": [1, None]}
_LINK = {
    "Verdict": {"problem": _FAILURE},
    "Sync": {"save": True},
    "Saved": {"step": 3},
    "Resumed": {"concluded": True},
    "Roster": {"hellos": {"bank": b"hello"}},
    "Share": {"words": _WORDS},
    "Total": {"words": _WORDS, "checkpoint_due": True},
    "Note": {"box": b"box", "from_all": False},
    "Relayed": {"boxes": {"bank": b"box"}},
    "Cue": {"next": "offer"},
    "IdForms": {"forms": ["hex64"]},
    "Blinded": {"points": _POINTS},
    "Reblinded": {"points": _POINTS},
    "Shared": {"places": np.array([0, 5])},
    "Offer": {"width": 4, "link_mbps": 10.0},
    "Terms": {"batch_rows": 256, "link_mbps": None, "opening": _OPAQUE},
    "HostKey": {"opening": _OPAQUE},
    "Output": {"values": _VALUES},
    "Gradient": {"values": _VALUES},
    "EncryptedOutput": {"payload": _OPAQUE},
    "Operands": {"payload": _OPAQUE},
    "EncryptedGradient": {"payload": _OPAQUE},
    "Declined": {"problem": _FAILURE},
    "Selected": {"kept": _MASK},
    "EpochEnd": {"score": True},
    "Decision": {"best": True, "stop": False},
    "Pace": {"batches": 8},
    "Alone": {"done": False},
    "Spent": {"size": 1000},
    "Wanted": {"ids": ["007", "Zoë"]},
    "Found": {"mask": _MASK},
    "Agreed": {"mask": _MASK},
    "Throttled": {"problem": _FAILURE, "seconds": 5},
    "Closing": {"problem": _FAILURE},
    "Goodbye": {},
}
_REQUEST = {"id": "job", "kind": "predict", "job": {"name": "a"}, "model": "a/3", "datasets": {"bank": "new"}}
_ORDER = {"request": _REQUEST, "submitter": "bank", "model": "a/3", "created_at": 1.5}
_ENDING = {"state": "refused", "error": _FAILURE}
_POSITION = {"to": "bureau", "serial": 9, "job": "job", "digest": "ab", "attempt": 2}
_FACTS = {"name": "a", "algorithm": "homo_lr", "lead": "bank", "parties": {"bank": "guest"}, "created_at": 1}
_PROGRESS = {"phase": "training", "steps": 3, "history": [{"epoch": 1, "loss": 0.5}], "problems": [_FAILURE]}
_SIGNED = {
    "Request": _REQUEST,
    "Command": {"to": "bank", "job": "job", "verb": "cancel"},
    "Directive": _POSITION | {"invitation": _ORDER, "reserve": True, "resume": (3, 1), "ending": _ENDING},
    "Status": _POSITION | {"stage": "ready", "busy": True, "marks": [(3, 1)], "verdict": _ENDING},
    "Question": {"to": "bureau", "asked_at": 1.5, "id": "one", "topic": "ping", "about": {"a": 1}},
    "Event": {"job": "job", "serial": 9, "at": 2, "facts": _FACTS, "state": "running", "progress": _PROGRESS},
    "Hello": {"job": "job", "attempt": 2, "terms": "ab", "public_key": "cd"},
}
_FORMAT = {"name": "pytorch", "aliases": ["torch"], "filename": "pytorch.pt", "algorithms": ["homo_lr"]}
_PLAIN = {
    "Answer": {"id": "one", "content": {"a": 1}, "error": _FAILURE},
    "Announcement": {"formats": [_FORMAT]},
    "ConversionRequest": {"name": "a", "number": 3, "format": "onnx"},
    "ModelCard": {
        "algorithm": "homo_lr",
        "task": "binary",
        "parts": ["bank"],
        "privacy": {"encryption": "masks"},
    },
}


def encoded():
    kinds = travelling()
    assert not (lacking := kinds.keys() - {*_LINK, *_SIGNED}), f"add samples of {lacking}"
    return {
        "link": {name: _text(encode(kinds[name](**given))) for name, given in _LINK.items()},
        "signed": {
            name: KEYS.sign(kinds[name](**given)).to_bytes().decode() for name, given in _SIGNED.items()
        },
        "plain": {name: defined(name)(**given).model_dump_json() for name, given in _PLAIN.items()},
        "frame": _text(envelope.seal(FRAME, CIPHER, b"body")),
    }


def travelling():
    """Link messages and signed records, by wire name. In b92cee0 that is the class's name."""
    if modules := modules_with(r'wire_name="'):
        kinds = [kind for module in modules for kind in vars(module).values() if isinstance(kind, type)]
        return {kind.wire_name: kind for kind in kinds if "wire_name" in vars(kind)}
    modules = modules_with(r"^class \w+\(Message\)")
    kinds = [kind for module in modules for kind in vars(module).values() if isinstance(kind, type)]
    links = {kind.__name__: kind for kind in kinds if Message in kind.__mro__[1:]}
    return links | {name: defined(name) for name in _SIGNED}


def _text(raw):
    return base64.b64encode(raw).decode()
