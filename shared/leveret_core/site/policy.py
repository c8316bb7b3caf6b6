"""What a site agrees to. Every refusal names the rule that caused it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pydantic import Field

from leveret_core.errors import RefusedError
from leveret_core.jobs.base import NO_GRADIENT
from leveret_core.jobs.orders import Order
from leveret_core.jobs.private import Guarantee
from leveret_core.nn.definitions import module_allowed
from leveret_core.plain import Settings
from leveret_core.site.handed import is_handed

EVERYONE = ["*"]
COAE_ACCEPTED = "The site accepts CoAE, which lets a host work out the labels as if they had no protection."
COAE_REMEDY = "Set `label_protections: [decoy]` under `policy` in the site file."
_USELESS_EPSILON = 5
"""Above this, fewer than 1 in 140 decoys of two classes differ from the truth."""


class RequiredPrivacy(Guarantee):
    """The weakest guarantee with which any job may read these datasets."""

    datasets: list[str] = EVERYONE


class Policy(Settings):
    """In a list of names, `*` stands for all. Only members whose cards the site holds are ever heard."""

    submitters: list[str] = EVERYONE
    peers: list[str] = EVERYONE
    allow_unsigned_jobs: bool = True
    datasets: list[str] = EVERYONE
    algorithms: list[str] = EVERYONE
    custom_modules: list[str] = []
    allow_unencrypted: bool = False
    min_key_length: int = Field(2048, ge=0)
    allow_unprotected_labels: bool = False
    label_protections: list[str] = EVERYONE
    max_epsilon: float | None = Field(None, gt=0)
    epsilon_budget: float | None = Field(None, ge=0)
    differential_privacy: RequiredPrivacy | None = None
    allow_unprotected_features: bool = False
    min_decoy_rate: float = Field(0.25, ge=0, le=1)
    share_column_names: bool = False
    profiles_a_day: int = Field(20, ge=0)
    profile_decoy_rate: float = Field(0.0, ge=0, lt=1)
    min_intersection: int = Field(1, ge=1)
    min_clients: int = Field(2, ge=2)
    max_out_dim: int | None = Field(None, ge=1)
    scorers: list[str] = EVERYONE
    max_scored_rows: int | None = Field(None, ge=0)
    max_score_r2: float = Field(0.999, gt=0, le=1)
    allow_standard_errors: bool = False
    min_drift_rows: int | None = Field(200, ge=1)
    drift_decimals: int = Field(2, ge=0, le=15)
    allow_serving: bool = False
    serving_rows_per_minute: int = Field(60_000, ge=1)
    allow_reasons: bool = False
    reasons_per_id: int = Field(10, ge=1, le=10**9)
    require_approval: bool = False
    approval_hours: float = Field(72, gt=0, le=24 * 90)

    def access_refusals(self, party: str, order: Order) -> Iterator[RefusedError]:
        """The rules on who may ask `party` for anything at all."""
        for asker in _askers(party, order):
            if not allows(self.submitters, asker):
                yield refusal(party, "submitters", f"does not take jobs from {asker}")
        if order.proof is None and not self.allow_unsigned_jobs:
            yield refusal(party, "allow_unsigned_jobs", "takes only signed jobs, as `leveret run` sends them")
        for peer in order.job.roles:
            if peer != party and not allows(self.peers, peer):
                yield refusal(party, "peers", f"does not work with {peer}")

    def refusals(self, party: str, order: Order) -> Iterator[RefusedError]:
        """Every rule that `order` breaks, as far as that shows before any data is read."""
        yield from self.access_refusals(party, order)
        job, protections = order.job, order.job.protections()
        if not allows(self.algorithms, job.algorithm):
            yield refusal(party, "algorithms", f"does not run {job.algorithm}")
        for dataset in order.datasets(party):
            yield from self.dataset_refusals(party, order, dataset)
        for module in sorted(job.custom_modules(party)):
            if not module_allowed(module, self.custom_modules):
                yield refusal(party, "custom_modules", f"does not import the module '{module}'")
        if protections.encryption == "none" and not self.allow_unencrypted:
            yield refusal(party, "allow_unencrypted", "does not work without encryption")
        if protections.key_length is not None and protections.key_length < self.min_key_length:
            yield refusal(party, "min_key_length", f"needs keys of {self.min_key_length} bits or more")
        out_dim = protections.out_dim_of(party) or 0
        if job.roles[party] == "host" and self.max_out_dim and out_dim > self.max_out_dim:
            yield refusal(party, "max_out_dim", f"allows an out_dim of at most {self.max_out_dim}")
        if party in job.parties and job.parties[party].dataset:
            yield from self._sum_refusals(party, protections.fewest_clients)
        if order.kind == "profile" and not self.profiles_a_day:
            yield refusal(party, "profiles_a_day", "takes no part in profiles")
        if order.scores or (job.vertical and order.asked_model):  # A warm start runs the stored part too.
            yield from self._scoring_refusals(party, order)
        if order.scores:
            return
        if party == job.guest:
            yield from self._label_refusals(party, protections.labels, protections.epsilon)
        elif protections.decoy_rate is not None and not self.allow_unprotected_features:
            if not protections.decoy_rate:
                yield refusal(party, "allow_unprotected_features", "does not train without decoy cells")
            elif protections.decoy_rate < self.min_decoy_rate:
                yield refusal(
                    party, "min_decoy_rate", f"needs a decoy rate of {self.min_decoy_rate:g} or more"
                )

    def dataset_refusals(self, party: str, order: Order, dataset: str) -> Iterator[RefusedError]:
        own_job = order.submitter == party and order.proof is not None
        if not (own_job if is_handed(dataset) else allows(self.datasets, dataset)):
            yield refusal(party, "datasets", f"does not offer the dataset '{dataset}'")
        asked, required = order.private, self.differential_privacy
        if asked and self.max_epsilon is not None and asked.epsilon > self.max_epsilon:
            yield refusal(party, "max_epsilon", f"allows an epsilon of at most {self.max_epsilon:g}")
        enough = asked and required and asked.epsilon <= required.epsilon and asked.delta <= required.delta
        if required and allows(required.datasets, dataset) and not enough:
            what = (
                f"offers the dataset '{dataset}' only for training with 'differential_privacy', "
                f"at an epsilon of at most {required.epsilon:g} and a delta of at most {required.delta:g}"
            )
            yield refusal(party, "differential_privacy", what)

    def lets_score(self, party: str, order: Order, rows: int) -> bool:
        """Whether a training job may also score this many rows with the part that it has made."""
        few_enough = self.max_scored_rows is None or rows <= self.max_scored_rows
        return few_enough and not any(self._scoring_refusals(party, order))

    def check_scoring(self, party: str, order: Order, rows: int) -> None:
        """As `lets_score`, with the rule that forbids it."""
        for error in self._scoring_refusals(party, order):
            raise error
        self.check_scored_rows(party, rows)

    def check_score_r2(self, party: str, r2: float) -> None:
        """`r2` is how well the partial scores of a regression predict one of the host's columns."""
        if r2 > self.max_score_r2 and not self.allow_unprotected_features:
            raise refusal(party, "max_score_r2", "gives no scores that would hand over one of its columns")

    def check_standard_errors(self, party: str) -> None:
        if not self.allow_standard_errors:
            raise refusal(party, "allow_standard_errors", "does not allow standard errors")

    def _sum_refusals(self, party: str, fewest: int | None) -> Iterator[RefusedError]:
        if fewest is not None and fewest < self.min_clients:
            what = f"joins only sums over {self.min_clients} clients or more, and this job allows {fewest}"
            yield refusal(party, "min_clients", what)

    def _scoring_refusals(self, party: str, order: Order) -> Iterator[RefusedError]:
        for asker in _askers(party, order):
            if not allows(self.scorers, asker):
                yield refusal(party, "scorers", f"does not let {asker} score with its part")
        if order.kind == "serve" and party != order.job.guest and not self.allow_serving:
            yield refusal(party, "allow_serving", "does not answer online scoring")

    def _label_refusals(
        self, party: str, method: str | None, epsilon: float | None
    ) -> Iterator[RefusedError]:
        if method not in (None, "none", NO_GRADIENT) and not allows(self.label_protections, str(method)):
            yield refusal(party, "label_protections", f"does not accept {method} as label protection")
        try:
            if method == "none" or (self.max_epsilon is None and (epsilon or 0) > _USELESS_EPSILON):
                self.check_unprotected(party)
            self.check_epsilon(party, epsilon)
        except RefusedError as error:
            yield error

    @property
    def overlooks_coae(self) -> bool:
        """Whether it refuses unprotected labels, yet accepts CoAE without naming it, as old kits do."""
        return "*" in self.label_protections and not self.allow_unprotected_labels

    def shown_names(self, columns: Iterable[str]) -> dict[str, str]:
        """What other parties may call each of a vertical part's columns: its name, or a code such as `#3`."""
        return {name: name if self.share_column_names else f"#{at}" for at, name in enumerate(columns, 1)}

    def check_unprotected(self, party: str) -> None:
        if not self.allow_unprotected_labels:
            raise refusal(party, "allow_unprotected_labels", "does not train without real label protection")

    def check_epsilon(self, party: str, epsilon: float | None) -> None:
        """Called again once the classes are counted, since the default epsilon depends on their number."""
        if epsilon is not None and self.max_epsilon is not None and epsilon > self.max_epsilon:
            raise refusal(party, "max_epsilon", f"allows an epsilon of at most {self.max_epsilon:g}")

    def check_intersection(self, party: str, rows: int) -> None:
        if rows < self.min_intersection:
            raise refusal(party, "min_intersection", f"needs at least {self.min_intersection} shared rows")

    def check_scored_rows(self, party: str, rows: int) -> None:
        if self.max_scored_rows is not None and rows > self.max_scored_rows:
            raise refusal(party, "max_scored_rows", f"scores at most {self.max_scored_rows} rows in one job")


SIMULATION = Policy(
    custom_modules=EVERYONE,
    allow_unencrypted=True,
    min_key_length=0,
    allow_unprotected_labels=True,
    allow_unprotected_features=True,
    share_column_names=True,
    allow_standard_errors=True,
    min_drift_rows=1,
    drift_decimals=15,
    profiles_a_day=10**9,
    allow_serving=True,
    serving_rows_per_minute=10**9,
    allow_reasons=True,
    reasons_per_id=10**9,
)


def _askers(party: str, order: Order) -> list[str]:
    """For an unsigned job a host has only the lead's word on the submitter, so the lead must qualify too."""
    vouched = order.proof is not None or order.job.guest in (party, order.submitter)
    return [order.submitter] if vouched else [order.submitter, order.job.guest]


def allows(names: list[str], name: str) -> bool:
    return "*" in names or name in names


def refusal(party: str, rule: str, what: str) -> RefusedError:
    return RefusedError("policy", f"{party} {what} (rule: policy.{rule} in its site file).", party)
