"""HomoSecureBoost: gradient boosting on the pooled rows.

Each row's gradient is rounded to an integer, at a scale that comes from the pooled rows, before any is
added. So the histograms are exact, and the trees are the same however the rows are divided.

That scale is a power of two, and seldom changes. So the next tree's root is summed at the old one, in the
same trip as the loss and the new scale, and again only if they differ.
"""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.errors import InputError
from leveret_core.horizontal.learner import Learner, Part, Pause, Problem, Round, Tensors
from leveret_core.horizontal.trees.job import TreesJob
from leveret_core.horizontal.trees.table import PooledTable
from leveret_core.learning.binning import bin_cuts
from leveret_core.learning.fixed import check_range, scale_for
from leveret_core.learning.links import Floats, apply_link
from leveret_core.learning.objectives import Objective
from leveret_core.learning.trees.growing import Grower, Node
from leveret_core.learning.trees.histograms import Binned, bin_codes, threshold_of
from leveret_core.learning.trees.importance import by_column
from leveret_core.learning.trees.monotone import constrained_columns, direction, require_all
from leveret_core.learning.trees.sampling import Bagging, drawn_features, output_groups
from leveret_core.learning.trees.splits import Feature
from leveret_core.learning.trees.tree import LEAF, Tree, margins_of, pack_trees, unpack_trees, with_gaps


class Boosting(Learner):
    def __init__(self, job: TreesJob, problem: Problem) -> None:
        super().__init__(problem)
        self._params = params = job.params
        self.rounds, self.tolerance = params.num_trees, params.tol
        self.stop_rule = "diff" if params.n_iter_no_change else None
        self._zero_as_missing = params.zero_is_gap
        self._objective = Objective(
            params.objective, problem.train.targets, problem.class_count, problem.weights
        )
        self._inputs = self.team.agree(self._encode)
        inputs = self._inputs[problem.train]
        with problem.ctx.training:
            if "cuts" not in problem.settled:
                problem.settled["cuts"] = bin_cuts(self.team, inputs.T, params.bin_num, params.binning_error)
            self._cuts = problem.settled["cuts"]
            codes = np.column_stack([*map(bin_codes, inputs.T, self._cuts)])
        signs = (self._signs.get(name, 0) for name in problem.preprocessor.feature_names)
        features = [Feature(len(cuts) + 2, sign=sign) for cuts, sign in zip(self._cuts, signs, strict=True)]
        self._binned, self._bagging = Binned(codes, features), Bagging(params, problem.train.dataset.ids)
        start, model = self._objective.start(self.team, problem.train.pooled), problem.start
        start = start if params.boost_from_average else np.zeros_like(start)
        self._begin(*((model["base_score"], unpack_trees(model)) if model else (start, [])))
        self._measure()

    def _encode(self) -> dict[Part, Floats]:
        problem, parent = self.problem, self.problem.ctx.model
        self._objective.check()
        if not problem.preprocessor.width:
            raise InputError("bad_data", "The rows have no values to split on.")
        self._signs = self._constraints()
        own = {"link": self._objective.link, "zero_as_missing": self._zero_as_missing}
        if parent and any(parent.manifest.details[key] != value for key, value in own.items()):
            message = "The model of 'warm_start' has another objective or 'zero_as_missing'. Use the same."
            raise InputError("bad_warm_start", message)
        return {
            part: with_gaps(problem.preprocessor.transform(part.dataset, np.float64), self._zero_as_missing)
            for part in problem.parts
        }

    def _constraints(self) -> dict[str, int]:
        """Each constrained column's sign, for the margin."""
        asked, problem = self._params.monotone_constraints, self.problem
        if not asked:
            return {}
        found = constrained_columns(asked, problem.preprocessor.kinds)
        require_all(asked, found, problem.preprocessor.kinds)
        turn = direction(problem.class_count, problem.positive_index)
        return {column: turn * asked[name] for name, column in found.items()}

    def _begin(self, base_score: Floats, trees: list[Tree]) -> None:
        self._base_score, self._trees = base_score, trees
        self._ahead: PooledTable | None = None
        self._margins = {part: margins_of(base_score, trees, inputs) for part, inputs in self._inputs.items()}

    def _measure(self, goes_on: bool = False) -> float:
        """Work out the next trees' terms, and return the pooled loss. No root is summed in vain."""
        train = self.problem.train
        losses, gradients, hessians = self._objective.slopes(self._margins[train])
        slopes = np.concatenate([gradients, hessians])
        check_range(slopes, 1e152)
        summed, table = [losses, *np.abs(slopes)], None
        if goes_on:
            self._terms = np.rint(slopes * self._scales[:, None])
            table = self._table(output_groups(self._params, len(gradients))[0])
            (loss, *bounds), table.root_words = self.team.totals_and_add(summed, table.own_root())
        else:
            loss, *bounds = self.team.totals(summed)
        scales = np.array([scale_for(float(bound), 52) for bound in bounds])
        if table and np.array_equal(scales, self._scales):
            self._ahead = table
        else:
            self._scales: Floats = scales
            self._terms = np.rint(slopes * scales[:, None])
        return float(loss / Fraction(self._objective.total_weight))

    def _table(self, group: NDArray[np.intp]) -> PooledTable:
        """For the next tree, which has these outputs."""
        number, terms = len(self._trees), self._terms[np.append(group, group + len(self._base_score))]
        binned = self._binned.only(drawn_features(self._params, number, len(self._cuts)))
        return PooledTable(self.team, binned, terms, self._bagging.drawn(number), self.problem.train.pooled)

    def advance(self, index: int, pause: Pause) -> Round:
        params, problem, outputs = self._params, self.problem, len(self._base_score)
        for group in output_groups(params, outputs)[len(self._trees) % outputs :]:
            if group[0] and self.team.checkpoint_due:
                pause(group[0] / outputs)
            table, self._ahead = self._ahead or self._table(group), None
            chosen = drawn_features(params, len(self._trees), len(self._cuts))
            scales = self._scales[np.append(group, group + outputs)]
            grower = Grower(params.tree_param, table, len(problem.train.targets), scales)
            grower.grow()
            trees = grower.trees(params.learning_rate, partial(self._test, chosen))
            for output, tree in zip(group, trees, strict=True):
                self._trees.append(tree)
                for part, inputs in self._inputs.items():
                    leaves = grower.places if part is problem.train else tree.leaves(inputs)
                    self._margins[part][output] += tree.value[leaves]
        may_stop = index + 1 == self.rounds or self.stop_rule or params.validation.early_stopping_rounds
        return Round(self._measure(goes_on=not may_stop))

    def _test(self, chosen: NDArray[np.intp], node: Node) -> tuple[int, float]:
        assert node.split
        feature = int(chosen[node.split.feature])
        return feature, threshold_of(self._cuts[feature], node.split.code)

    def outputs(self, part: Part) -> Floats:
        return apply_link(self._objective.link, self._margins[part])

    def tensors(self) -> Tensors:
        return pack_trees(self._base_score, self._trees)

    def load(self, tensors: Tensors) -> None:
        self._begin(tensors["base_score"], unpack_trees(tensors))

    def state(self) -> dict[str, Any]:
        return self.tensors()

    def restore(self, state: dict[str, Any]) -> None:
        """A round's trees all fit the terms of its start, so those of an unfinished round are added last."""
        base_score, trees = state["base_score"], unpack_trees(state)
        unfinished = len(trees) % len(base_score)
        self._begin(base_score, trees[: len(trees) - unfinished])
        self._measure()
        if unfinished:
            self._begin(base_score, trees)

    def details(self) -> dict[str, Any]:
        return {
            "link": self._objective.link,
            "objective": self._params.objective.objective,
            "objective_constant": self._params.objective.constant,
            "zero_as_missing": self._zero_as_missing,
            "feature_importance": self._importance(),
        }

    def _importance(self) -> dict[str, float]:
        """Splits or gain by raw column, largest first. A text column's categories count together."""
        owners, model = self.problem.preprocessor.owners, self.tensors()
        splits, by_gain = model["feature"] != LEAF, self._params.tree_param.feature_importance_type == "gain"
        totals = by_column(owners, model["feature"][splits], model["gain"][splits] if by_gain else None)
        return dict(sorted(totals.items(), key=lambda entry: -entry[1]))
