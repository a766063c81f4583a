"""A dataset's profile against a target, and its picture."""

from service.ml.training.profile import Profile, profile_of
from service.workflows import datasets
from service.workflows.context import Context


def of_dataset(
    context: Context, dataset: str, target: str, event: str | None, special_values: list[float]
) -> Profile:
    """Profiles a stored dataset. `event` is the positive class, if one was named."""
    table = datasets.load_table(context, datasets.get(context, dataset))
    return profile_of(
        table, target, event, special_values, context.limits, max(context.threads - 1, 1)
    )


def plot(found: Profile, kind: str) -> bytes:
    """Draws a profile as an image in the format `kind`, which is `svg` or `png`."""
    from service.reports import drawing, profile

    return drawing.render(profile.draw, found, kind)
