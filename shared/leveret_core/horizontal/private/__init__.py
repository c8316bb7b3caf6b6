"""Training under `differential_privacy`. Only the clients of such a job import Opacus."""
