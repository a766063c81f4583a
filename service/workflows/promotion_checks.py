"""Checks on a model before a deployment serves it.

The `check_` functions raise, and cannot be overridden. The `objections_` functions return problems
that a promotion with `force` may ignore.
"""

from service.credit.fairness import FEWEST_IN_A_GROUP
from service.errors import Conflict, Fault, Invalid, listed
from service.ml.evaluation.comparison import target_difference
from service.ml.evaluation.guards import LEAK
from service.ml.features.column_kinds import is_protected
from service.ml.features.labels import label_key
from service.ml.model import Model
from service.reading.values.texts import text_key
from service.store.records import Approvals, StoredModel

# A class whose share goes from below this to above 1 minus this may have changed its meaning.
RARE = 0.4
MOST_SHIFT = 0.15  # In the share approved.
Objections = dict[str, str]
"""The message of each objection, by its error code."""


class Objected(Conflict):
    """A promotion that only `force` would let through. It has a fault for each objection."""


def check_challenger(champion: Model, challenger: Model) -> None:
    """Raises unless the challenger predicts the same target as the champion."""
    if difference := target_difference(champion, challenger):
        raise Invalid(
            "not_comparable", f"The challenger must have the model's target. {difference}"
        )


def check_same_target(model: StoredModel, served: StoredModel) -> None:
    """Raises unless the model's target column has the same name as the served model's.

    Not even `force` overrides this: predicting `repaid` instead of `defaulted` reverses every
    answer.
    """
    new, old = model.recipe.target, served.recipe.target
    if text_key(new) != text_key(old):
        has_same_classes = model.facts.classes == served.facts.classes
        raise Conflict(
            "other_target" if has_same_classes else "other_classes",
            f"The model predicts {new!r}, and the deployment {old!r}. Its callers, its policy and "
            "its outcomes all rely on that target, so give the model a deployment of its own.",
        )


def objections_to(model: StoredModel, served: StoredModel | None) -> Objections:
    """Objects to a leak warning and, if a model is served now, to new fields or other classes."""
    objections, facts = {}, model.facts
    if leaks := [warning["column"] or "" for warning in facts.warnings if warning["code"] == LEAK]:
        objections[LEAK] = (
            f"The model carries a leak warning: {listed(leaks)} nearly gives the target away."
        )
    if served is None:
        return objections
    served_fields = {(feature.name, feature.type) for feature in served.facts.features or ()}
    if added := [f.name for f in facts.features or () if (f.name, f.type) not in served_fields]:
        objections["new_fields"] = (
            f"The model needs {listed(added)}, which callers do not send now, or not in that type."
        )
    if facts.classes != served.facts.classes:
        objections["other_classes"] = (
            f"The model's classes are not those served now, {listed(served.facts.classes)}."
        )
    return objections


def objections_to_meaning(shares: dict[str, float], served: dict[str, float]) -> Objections:
    """Objects if the rare class has become the common one, so the labels may be reversed.

    The arguments are the class shares of the new and the served model. The name of the target is
    not enough to go by, since a column called `target` can mean anything.
    """
    served_by_label = {label_key(label): share for label, share in served.items()}
    for label, share in shares.items():
        was = served_by_label.get(label_key(label), share)
        if len(shares) == 2 and was < RARE and share > 1 - RARE:
            return {
                "classes_reversed": f"{label!r} was {was:.0%} of the served model's training rows "
                f"and is {share:.0%} of this one's, so its labels may mean the opposite."
            }
    return {}


def objections_to_deciding_by(model: Model) -> Objections:
    """Objects to making decisions with a model that uses a legally protected characteristic."""
    if not (protected := list(filter(is_protected, model.description.inputs.names))):
        return {}
    return {
        "protected_feature": f"The policy would decide by {listed(protected)}. Lending by sex, "
        "gender, race, ethnicity or religion is unlawful in many places: train with it in `ignore`."
    }


def objections_to_shift(approvals: Approvals | None) -> Objections:
    """Objects if a new model would approve far more or far fewer under the same cut-off."""
    if not approvals or approvals.applicants < FEWEST_IN_A_GROUP:
        return {}
    if round(abs(approvals.after - approvals.before), 9) <= MOST_SHIFT:
        return {}
    return {
        "approvals_shift": f"Under the present cut-off, approvals would go from "
        f"{approvals.before:.0%} to {approvals.after:.0%} of the last {approvals.applicants:,} "
        "applicants. An `impact` run shows who moves, and lets you try other cut-offs."
    }


def refuse_unless_none(objections: Objections) -> None:
    """Raises if there are any objections, and names them all, since one `force` overrides all."""
    if objections:
        faults: list[Fault] = [{"message": message} for message in objections.values()]
        detail = " ".join([*objections.values(), 'Send `"force": true` to promote it anyway.'])
        raise Objected(next(iter(objections)), detail, faults)
