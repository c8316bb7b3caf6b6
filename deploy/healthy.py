"""A container's health check: `healthy.py registry PORT CA_FILE`, or `healthy.py worker PORT`."""

import ssl
import sys
from http.client import HTTPConnection, HTTPSConnection


def healthy(kind: str, port: str, ca_file: str | None = None) -> bool:
    if kind == "registry":
        context = ssl.create_default_context(cafile=ca_file)
        registry = HTTPSConnection("127.0.0.1", int(port), timeout=8, context=context)
        registry.request("GET", "/readyz")
        return registry.getresponse().status == 200
    worker = HTTPConnection("127.0.0.1", int(port), timeout=8)
    worker.request("GET", "/metrics")
    return b"\nleveret_broker_connected 1" in worker.getresponse().read()


if __name__ == "__main__":
    try:
        sys.exit(
            0 if healthy(*sys.argv[1:]) else "It runs, but is not ready. Its log says what it waits for."
        )
    except OSError as error:
        sys.exit(f"It does not answer: {error}")
