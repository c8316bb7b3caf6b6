"""A training job from start to end, at any party: align, train each fold and then all rows, pack the part."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from leveret_core.models.bundle import Bundle
from leveret_core.runtime.context import Context
from leveret_core.runtime.stopwatch import Stopwatch
from leveret_core.vertical.alone import Kind, OwnModel, fits_left, keeping
from leveret_core.vertical.blame import located
from leveret_core.vertical.fallback import report_fallback
from leveret_core.vertical.network.guest import Guest
from leveret_core.vertical.network.guest_learner import GuestLearner
from leveret_core.vertical.network.host import Host
from leveret_core.vertical.network.inputs import BatchedRun, batch_rows
from leveret_core.vertical.network.job import HeteroNNJob
from leveret_core.vertical.network.label_audit import leak_warning
from leveret_core.vertical.network.loop import Learner, Loop, Place, batch_starts
from leveret_core.vertical.network.views import Views
from leveret_core.vertical.pace import Pacer, wait_for_guest, work_alone
from leveret_core.vertical.reference import with_reference
from leveret_core.vertical.rows import Aligned, report_fold, run_sizes

State = Callable[[], dict[str, Any]]


def prepare(ctx: Context, job: HeteroNNJob) -> tuple[Guest | Host, Aligned]:
    """Load, check and align."""
    ctx.report(phase="loading")
    party: Guest | Host = ctx.agree(lambda: Guest(ctx, job) if ctx.role == "guest" else Host(ctx, job))
    if isinstance(party, Guest):
        ctx.report(details=party.protection)
    aligned = party.rows.align()
    ctx.report(total_steps=planned_steps(job, aligned))
    return party, aligned


def agreed_run(ctx: Context, party: Guest | Host, aligned: Aligned, number: int) -> BatchedRun:
    def checked() -> BatchedRun:
        run = party.rows.run(aligned, number)
        party.check_run(run)
        return run

    return ctx.agree(checked)


def planned_steps(job: HeteroNNJob, aligned: Aligned) -> int:
    batches = (len(batch_starts(rows, batch_rows(job, rows))) for rows in run_sizes(job, aligned).values())
    return job.params.epochs * sum(batches)


class Training:
    def __init__(self, ctx: Context, job: HeteroNNJob) -> None:
        self._ctx, self._job = ctx, job
        self._party, self._aligned = prepare(ctx, job)
        self._steps = ctx.progress.steps
        rows, saved = len(self._aligned["train"]), (ctx.resumed or {}).get("views", {})
        self._views = {host: Views(rows, saved.get(host)) for host in self._party.watched}

    def run(self) -> Bundle:
        ctx, party, saved = self._ctx, self._party, self._ctx.resumed or {}
        numbers = list(run_sizes(self._job, self._aligned))
        whole = agreed_run(ctx, party, self._aligned, 0)
        if isinstance(party, Guest) and party.shown_labels:
            ctx.releases.spend(party.shown_labels)
        for number in numbers[numbers.index(saved.get("run", numbers[0])) :]:
            run = agreed_run(ctx, party, self._aligned, number) if number else whole
            loop, state = self._fit(run, saved if saved.get("run") == number else {})
        (tensors, epochs), own = loop.model(), None
        party.audit(whole, tensors, self._views)
        params = self._job.params
        for kind in fits_left(params.baseline, params.fallback, saved.get("stage")):
            own = self._train_alone(kind, whole, state, saved)
        ctx.report(total_steps=self._steps)
        part = keeping(party.part(whole, tensors, epochs), own)
        if own and params.fallback:
            report_fallback(ctx, part, party.rows, whole)
        return with_reference(ctx, part, party.rows, whole)

    def _fit(self, run: BatchedRun, saved: dict[str, Any]) -> tuple[Loop, State]:
        ctx, params, first = self._ctx, self._job.params, self._party.first_epoch
        ctx.report(phase=f"fold {run.number} of {params.cv_param.n_splits}" if run.number else "training")
        learner: Learner = self._party.learner(run, saved.get("learner"), self._views)
        loop = Loop(params, run, learner, first, Place(**saved.get("place", {"epoch": first})))

        def state() -> dict[str, Any]:
            return {
                "aligned": self._aligned,
                "run": run.number,
                "place": vars(loop.place),
                "learner": learner.state(),
                "views": {host: views.state for host, views in self._views.items()},
            }

        def moment() -> str:
            return (
                f"while scoring after step {self._steps}"
                if loop.place.scoring
                else f"at step {self._steps + 1}"
            )

        pacer, schedule = Pacer(ctx, state), params.validation
        with located(ctx.party, moment):
            for event in loop.events(ctx.training):
                if event == "trained":
                    self._steps += 1
                    ctx.report(steps=self._steps)
                if event != "epoch":
                    pacer.passed(event)
                    continue
                if isinstance(learner, GuestLearner):
                    # Batches are public, so a loss for each would tell a host about each batch's labels.
                    history = learner.monitor.history
                    ctx.report(loss=history[-1]["loss"], history=[] if run.number else list(history))
                if schedule.saves(loop.place.epoch - 1) or (
                    loop.place.done and (params.baseline or params.fallback)
                ):
                    ctx.checkpoint(state, now=True)
        if isinstance(learner, GuestLearner):
            self._report_leak(learner)
            if run.number:
                report_fold(ctx, run, learner.monitor.metrics["held_out"])
            else:
                self._report_model(learner)
                assert isinstance(self._party, Guest)
                self._party.host_terms = learner.host_terms.state["kept"]
        return loop, state

    def _report_leak(self, learner: GuestLearner) -> None:
        """The hosts saw every fold too, so each measure keeps its worst."""
        ctx = self._ctx
        leaks = dict(ctx.progress.details.get("leaks", {}))
        for name, value in (learner.audit.figures() if learner.audit else {}).items():
            leaks[name] = max(value, leaks.get(name, 0))
        if leaks:
            ctx.report(leak_auc=max(leaks.values()), details={"leaks": leaks})

    def _report_model(self, learner: GuestLearner) -> None:
        ctx, params, monitor = self._ctx, self._job.params, learner.monitor
        details: dict[str, Any] = {"converged": monitor.converged}
        if params.validation.early_stopping_rounds:
            details["best_epoch"] = monitor.kept["epoch"]
        if params.selector_param.method:
            details["selection"] = learner.selection_report()
            if not details["selection"]["updates"]:
                ctx.warn("Selection never filled a batch, so nothing was learned. Lower batch_size.")
        ctx.report(metrics=monitor.metrics, details=details)
        if warning := leak_warning(ctx.progress.leak_auc or 0, params.label_method):
            ctx.warn(warning)

    def _train_alone(
        self, kind: Kind, run: BatchedRun, joint_state: State, saved: dict[str, Any]
    ) -> OwnModel | None:
        ctx, guest = self._ctx, self._party
        if isinstance(guest, Host):
            wait_for_guest(ctx, lambda: joint_state() | {"stage": kind})
            return None
        ctx.report(phase=kind)
        run = guest.rows.own_run() if kind == "fallback" else run
        saved = saved.get("alone", {}) if saved.get("stage", "baseline") == kind else {}
        learner = guest.lone_learner(run, saved.get("learner"))
        loop = Loop(self._job.params, run, learner, 0, Place(**saved.get("place", {"epoch": 0})))

        def state() -> dict[str, Any]:
            alone = {"place": vars(loop.place), "learner": learner.state()}
            return joint_state() | {"stage": kind, "alone": alone}

        with located(ctx.party, lambda: f"in the {kind}"):
            work_alone(ctx, loop.events(Stopwatch()), state)
        if kind == "baseline":
            ctx.report(details={"baseline": learner.monitor.metrics})
        return OwnModel.of(kind, run.preprocessor, guest.lone_design, loop.model()[0])
