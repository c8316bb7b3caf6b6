"""A horizontal job's profile, from secure sums. Every client gets it, and the arbiter does not."""

from __future__ import annotations

import numpy as np

from leveret_core import limits
from leveret_core.data.dataset import Dataset, bad_data
from leveret_core.data.labels import positive_index
from leveret_core.errors import InputError
from leveret_core.horizontal.agreement import agree_on_rows, load_own
from leveret_core.horizontal.arbiter import serve
from leveret_core.horizontal.client import TWO_CLIENTS
from leveret_core.horizontal.job import HorizontalJob
from leveret_core.horizontal.statistics import fit_preprocessor
from leveret_core.horizontal.team import Team
from leveret_core.jobs.profile import Profile
from leveret_core.learning.columns import true_cells
from leveret_core.learning.correlation import correlations_of, products
from leveret_core.learning.evidence.fine_bins import FineTable
from leveret_core.learning.evidence.label_groups import LabelGroups
from leveret_core.learning.evidence.valuing import ordered_columns, profile_of, strongest, valued
from leveret_core.learning.links import Floats
from leveret_core.learning.special import special_values
from leveret_core.runtime.context import Context
from leveret_core.site.profile_count import count_profile

_RANK_UNIT = 2.0**16
_ROWS_AT_ONCE = 1 << 14
_MOST_IN_SUMMARY = 100


def profile(ctx: Context) -> Profile | None:
    if ctx.role == "arbiter":
        serve(ctx)
        return None
    job = ctx.job.with_all_rows()
    assert isinstance(job, HorizontalJob)
    ctx.report(phase="loading")
    own = ctx.agree(lambda: _read(ctx, job))
    team = Team(ctx)
    agreed = agree_on_rows(ctx, job, team, own, job.classifies)
    rows, classes = agreed.train, agreed.classes

    def settle() -> tuple[int | None, dict[str, list[float]]]:
        positive = positive_index(classes, job.positive_label) if classes else None
        special = special_values(job, ctx.party, agreed.kinds)
        if ctx.role == "host":
            count_profile(ctx.scratch, ctx.party, ctx.policy, ctx.order)
        return positive, special

    positive, special = team.agree(settle)
    ctx.report(phase="profiling", rows=team.count(len(rows))[0])
    if len(job.clients) == 2:
        ctx.warn(TWO_CLIENTS)
    weights = np.ones(len(rows)) if rows.weights is None and job.has_weight_column else rows.weights
    groups = LabelGroups.of(team, agreed.targets(rows), classes, positive, weights)
    team.agree(groups.check)
    preprocessor = fit_preprocessor(team, rows, agreed.kinds, "none", "keep", special)
    table = FineTable.of(team, preprocessor, true_cells(rows), len(rows))
    tallies = table.tallies(team, groups.codes, len(groups.names), weights)
    columns = [
        valued(None, bins.name, tally, gaps, bins)
        for bins, tally, gaps in zip(table.columns, tallies, table.gaps, strict=True)
    ]
    ordered = ordered_columns([one.kinds for one in table.columns])
    correlated = team.announce(lambda: strongest(columns, ordered, limits.CORRELATED))
    found = profile_of(groups, columns, correlated, _correlations(team, table, correlated), {}, [])
    team.end()
    if not team.leads:
        ctx.note("profile", found.model_dump(mode="json"))
        return None
    values = {one.column: float(f"{one.iv:.3g}") for one in found.columns[:_MOST_IN_SUMMARY]}
    ctx.report(details={"profiled": dict.fromkeys(job.clients, len(columns)), "information_values": values})
    return found


def _read(ctx: Context, job: HorizontalJob) -> Dataset:
    if job.private:
        problem = (
            "A profile's counts are exact, so it cannot have 'differential_privacy'. Remove that setting."
        )
        raise InputError("bad_job", problem)
    own = load_own(ctx, job, job.classifies, "keep")
    if own.frame is None:
        raise bad_data(own.name, "a profile needs a table. Images and text have no columns.")
    return own


def _correlations(team: Team, table: FineTable, columns: list[int]) -> Floats:
    """Ranks have a pooled mean of 0 as they are."""
    sums = np.zeros((len(columns), len(columns)), np.int64)
    for start in range(0, len(table.codes) if columns else 0, _ROWS_AT_ONCE):
        ranks = np.array([table.ranks(at, slice(start, start + _ROWS_AT_ONCE)) for at in columns])
        sums += products(np.rint(ranks * _RANK_UNIT).astype(np.int64))
    return correlations_of((team.add(sums) if columns else sums).astype(np.float64))
