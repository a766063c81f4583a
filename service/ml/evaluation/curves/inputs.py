"""What a curve is computed from, and the options that a caller may give."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel, ConfigDict, Field

from service.errors import Invalid, unknown_column
from service.ml.evaluation.importance import Importance
from service.ml.evaluation.metrics import Scored
from service.ml.evaluation.saved_scores import HELD_OUT_SETS, RowSet, SavedScores
from service.ml.features.labelled import Rows
from service.ml.model import Model


class CurveOptions(BaseModel):
    """What a caller may choose about a curve. Each curve takes only some of these."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    rows: RowSet | None = Field(
        None, description="Which rows to show. Default: validation, or else out of bag."
    )
    label: str | None = Field(
        None,
        description="The class to show. Default: the positive one or, for `cutoffs`, the bad one "
        "if a label or the deployment's policy names it.",
    )
    feature: str | None = Field(
        None, description="For `partial_dependence`. Default: the most important."
    )
    x: str | None = Field(None, description="For `boundary`. Default: the most important number.")
    y: str | None = Field(None, description="For `boundary`. Default: the next most important.")
    members: int | None = Field(
        None,
        ge=1,
        description="For `boundary`: use only the first so many. Default: 1, 10 and all.",
    )
    false_negative_cost: float | None = Field(
        None, gt=0, le=1e12, description="For `cutoffs`: of approving a bad loan. Default: 1."
    )
    false_positive_cost: float | None = Field(
        None, gt=0, le=1e12, description="For `cutoffs`: of refusing a good loan. Default: 1."
    )


def not_applicable(why: str) -> Invalid:
    """The refusal of a curve that this model cannot have."""
    return Invalid("not_applicable", f"That does not apply to this model: {why}.")


@dataclass
class CurveInputs:
    """What curves are computed from. The scores and the rows are loaded only if one needs them."""

    model: Model
    importance: Importance
    load_saved_scores: Callable[[], SavedScores]
    load_samples: Callable[[SavedScores], tuple[Rows, Rows | None]]
    n_jobs: int

    @cached_property
    def saved_scores(self) -> SavedScores:
        return self.load_saved_scores()

    @cached_property
    def samples(self) -> tuple[Rows, Rows | None]:
        """Some training rows, and some that the served model never saw, if there are any."""
        return self.load_samples(self.saved_scores)

    def scored(self, options: CurveOptions) -> tuple[RowSet, Scored]:
        """The set of rows that was asked for, or else the most trustworthy, with its scores."""
        by_rows = self.saved_scores.scored
        rows = options.rows or next((rows for rows in HELD_OUT_SETS if rows in by_rows), None)
        if rows is None:
            raise not_applicable("no rows were held out; `rows=training` shows the training rows")
        if rows not in by_rows:
            raise not_applicable(f"it has no {rows} rows")
        return rows, by_rows[rows]

    def labels(self, options: CurveOptions) -> list[int]:
        """The class asked for, or the positive one, or else all of them."""
        if options.label is None and self.model.description.positive is None:
            return list(range(len(self.model.classes)))
        return [self.model.label_of(options.label)]

    def position(self, name: str, role: str) -> int:
        """A feature's position. `role` is the option that named it, for the refusal."""
        if name not in (names := self.model.description.inputs.names):
            raise unknown_column(role, name, names, "a feature")
        return names.index(name)
