"""The notes on all of a FATE job that no job file takes up."""

from __future__ import annotations

from collections.abc import Collection

from leveret.fate.algorithms import ADAPTERS, given
from leveret.fate.notes import Note, Notes
from leveret.fate.splitting import part_of
from leveret.fate.wiring import PROFILING, Wiring
from leveret.pipeline.document import ALGORITHMS


def note_leftovers(wiring: Wiring, used: Collection[str], notes: Notes) -> None:
    """`used` names the components that are already accounted for."""
    for name in (name for name in wiring.order if name not in used):
        kind, asked = wiring.kind(name), [given(wiring.settings(name, party)) for party in wiring.parties]
        if kind == "evaluation":
            notes.add(name, "metrics are in each job's summary, without curves, lift, gain or PSI.")
            reason = "The model's task chooses the metrics, and the class that sorts last is positive."
        elif kind in ALGORITHMS:
            notes.add(name, "it only scores rows, which `leveret predict` does once the model is trained.")
            reason = "Scoring takes its settings from the model."
            if part := part_of(wiring, name, "test_data", "data"):
                notes.add(name, f"that command scores a whole dataset, not {'.'.join(part)} alone.")
            for settings in asked:
                ADAPTERS[kind].adapt_scoring(settings, Note(notes, name))
        elif kind == "scorecard":
            notes.add(name, "a model that was imported with its Scorecard gives each row `points`.")
            reason = "Scoring takes its settings from the model."
        elif wiring.sources(name, "cache"):
            notes.add(name, "there is no cache of ids: every job matches them afresh.")
            reason = "Leveret chooses the method and its settings."
        elif kind in PROFILING and not wiring.has_model(name):
            notes.add(
                name, "it is part of no job. `leveret profile` values and correlates any job's columns."
            )
            reason = "A profile has no settings."
        else:
            notes.add(name, "it feeds no training, so it is part of no job.")
            reason = "A model prepares the rows that it scores as it prepared its training rows."
        for settings in asked:
            notes.left_out(name, settings, reason)
    _note_conf(wiring, notes)


def _note_conf(wiring: Wiring, notes: Notes) -> None:
    conf = wiring.conf
    parameters = conf.component_parameters
    blocks = [
        parameters.common,
        *(block for by_key in parameters.role.values() for block in by_key.values()),
    ]
    for block in blocks:
        for name in block.keys() - set(wiring.order):
            notes.left_out(name, block[name], "The DSL has no component of this name.")
    if arbiters := conf.role.get("arbiter"):
        notes.add(
            "arbiter",
            f"the federation's own party 'arbiter' stands in for {arbiters}, where one is needed.",
        )
    for block in parameters.role.get("arbiter", {}).values():
        notes.left_out("arbiter", block, "An arbiter has no settings of its own.")
    if conf.initiator.get("role", "guest") != "guest":
        notes.left_out("initiator", conf.initiator, "The guest leads a job, whoever submits it.")
    understood = ("job_type",) if wiring.trainers() else ("job_type", "model_id", "model_version")
    scheduling = {key: value for key, value in given(wiring.job_parameters).items() if key not in understood}
    notes.left_out("job_parameters", scheduling, "Each site's file sets its own resources.")
    notes.left_out("conf", conf.model_extra or {}, "These are not part of a FATE job.")
