"""What stands in the way of promoting a model: some things for good, and some until `force`."""

from service.errors import Conflict, Fault, Invalid, listed
from service.ml.evaluation.comparison import target_difference
from service.ml.evaluation.guards import LEAK
from service.ml.features.column_kinds import is_protected
from service.ml.features.labels import label_key
from service.ml.model import Model
from service.reading.values.texts import text_key
from service.store.records import StoredModel

RARE = 0.4
Objections = dict[str, str]
"""By code, what is wrong."""


def check_challenger(champion: Model, challenger: Model) -> None:
    if difference := target_difference(champion, challenger):
        raise Invalid(
            "not_comparable", f"The challenger must have the model's target. {difference}"
        )


def check_same_target(model: StoredModel, served: StoredModel) -> None:
    """Not even `force` passes this: `repaid` in place of `defaulted` turns every answer round."""
    new, old = model.recipe.target, served.recipe.target
    if text_key(new) != text_key(old):
        is_alike = model.facts.classes == served.facts.classes
        raise Conflict(
            "other_target" if is_alike else "other_classes",
            f"The model predicts {new!r}, and the deployment {old!r}. Its callers, its policy and "
            "its outcomes all rely on that target, so give the model a deployment of its own.",
        )


def objections_to(model: StoredModel, served: StoredModel | None) -> Objections:
    """To serving a model in place of the one that is served now, if there is one."""
    objections, facts = {}, model.facts
    if leaks := [warning["column"] or "" for warning in facts.warnings if warning["code"] == LEAK]:
        objections[LEAK] = (
            f"The model carries a leak warning: {listed(leaks)} nearly gives the target away."
        )
    if served is None:
        return objections
    known = {(feature.name, feature.type) for feature in served.facts.features or ()}
    if new := [f.name for f in facts.features or () if (f.name, f.type) not in known]:
        objections["new_fields"] = (
            f"The model needs {listed(new)}, which callers do not send now, or not in that type."
        )
    if facts.classes != served.facts.classes:
        objections["other_classes"] = (
            f"The model's classes are not those served now, {listed(served.facts.classes)}."
        )
    return objections


def objections_to_meaning(shares: dict[str, float], served: dict[str, float]) -> Objections:
    """From each model's class shares. A column called `target` can mean anything."""
    before = {label_key(label): share for label, share in served.items()}
    for label, share in shares.items():
        was = before.get(label_key(label), share)
        if len(shares) == 2 and was < RARE and share > 1 - RARE:
            return {
                "classes_reversed": f"{label!r} was {was:.0%} of the served model's training rows "
                f"and is {share:.0%} of this one's, so its labels may mean the opposite."
            }
    return {}


def objections_to_deciding_by(model: Model) -> Objections:
    if not (protected := list(filter(is_protected, model.description.inputs.names))):
        return {}
    return {
        "protected_feature": f"The policy would decide by {listed(protected)}. Lending by sex, "
        "gender, race, ethnicity or religion is unlawful in many places: train with it in `ignore`."
    }


def refuse_unless_none(objections: Objections) -> None:
    """All are named at once, since one `force` overrides them all."""
    if objections:
        faults: list[Fault] = [{"message": message} for message in objections.values()]
        detail = " ".join([*objections.values(), 'Send `"force": true` to promote it anyway.'])
        raise Conflict(next(iter(objections)), detail, faults)
