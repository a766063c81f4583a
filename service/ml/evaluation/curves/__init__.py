"""The numbers behind every plot, listed once."""

from collections.abc import Callable
from typing import NamedTuple

from pydantic import BaseModel

from service.errors import Invalid
from service.ml.evaluation.curves import effects, members, scores
from service.ml.evaluation.curves.inputs import CurveInputs, CurveOptions
from service.ml.evaluation.importance import Importance


class Curve(NamedTuple):
    """How a curve is computed, its shape, and the options that it takes. Costly ones are stored."""

    compute: Callable[[CurveInputs, CurveOptions], BaseModel]
    shape: type[BaseModel]
    options: tuple[str, ...] = ()
    is_costly: bool = False


_COSTS = ("false_negative_cost", "false_positive_cost")
CURVES = {
    "roc": Curve(scores.roc, scores.Roc, ("rows", "label")),
    "confusion": Curve(scores.confusion, scores.ConfusionCurve, ("rows",)),
    "importance": Curve(lambda inputs, _: inputs.importance, Importance),
    "error": Curve(members.error_curve, members.ErrorCurve, is_costly=True),
    "margins": Curve(scores.margins, scores.Margins),
    "calibration": Curve(scores.calibration, scores.CalibrationCurve, ("rows", "label")),
    "gains": Curve(scores.gains, scores.Gains, ("rows", "label")),
    "cutoffs": Curve(scores.cutoffs, scores.Cutoffs, ("rows", "label", *_COSTS)),
    "boundary": Curve(effects.boundary, effects.Boundary, ("x", "y", "members", "label"), True),
    "partial_dependence": Curve(
        effects.partial_dependence, effects.PartialDependence, ("feature", "label"), True
    ),
    "diversity": Curve(members.diversity, members.Diversity, is_costly=True),
}


def check_options(name: str, options: CurveOptions) -> None:
    """Refuses an option that this curve would ignore."""
    allowed = CURVES[name].options
    if foreign := options.model_dump(exclude_none=True).keys() - allowed:
        takes = ", ".join(f"`{option}`" for option in allowed) or "no options"
        raise Invalid(
            "invalid_request", f"`{min(foreign)}` is not for `{name}`, which takes {takes}."
        )
