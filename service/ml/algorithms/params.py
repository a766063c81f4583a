"""The parameters that several algorithms share: their ranges, and what they mean."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_MEMBERS = 10_000
MOST_ROWS = 10**9

NEstimators = Annotated[
    int, Field(ge=1, le=MAX_MEMBERS, description="How many members the ensemble has.")
]
MaxDepth = Annotated[
    Annotated[int, Field(ge=1, le=10_000)] | None,
    Field(description="The most splits from root to leaf: 1 is a stump, null is no limit."),
]
MinSamplesSplit = Annotated[
    int, Field(ge=2, le=MOST_ROWS, description="A node with fewer distinct rows is not split.")
]
MinSamplesLeaf = Annotated[
    int, Field(ge=1, le=MOST_ROWS, description="The fewest distinct rows that a leaf may have.")
]
Cp = Annotated[
    float,
    Field(
        ge=0,
        le=1,
        description="rpart's complexity parameter: a subtree stays only if, per split, it removes "
        "more than this share of the root's misclassification. 0 prunes nothing.",
    ),
]
MaxSamples = Annotated[
    Literal["auto"]
    | Annotated[int, Field(ge=2, le=MOST_ROWS)]
    | Annotated[float, Field(gt=0, le=1)],
    Field(
        description="The size of each member's bootstrap sample: a share of the training rows "
        "(up to 1), or a number of them (2 or more). `auto` is all of them, but trees take only "
        "250,000 where more do not clearly help out of bag."
    ),
]
Aggregation = Annotated[
    Literal["mean", "vote", "weighted_vote"],
    Field(
        description="How members combine: the `mean` of their class frequencies, their share of "
        "the `vote`, or a `weighted_vote` by each one's accuracy on the training rows."
    ),
]
ClassWeight = Annotated[
    Literal["balanced"] | dict[str, Annotated[float, Field(ge=1e-6, le=1e6)]] | None,
    Field(
        description='A weight for each class, such as `{"bad": 5}` (those not named weigh 1), or '
        "`balanced` to give every class the same total."
    ),
]


class Params(BaseModel):
    """The base of every algorithm's parameters. The API validates requests by these."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)

    class_weight: ClassWeight = None

    @property
    def n_bags(self) -> int:
        """How many members leave rows out of their bag."""
        return 0

    @property
    def can_be_monotone(self) -> bool:
        """Whether a model with these parameters can be held to rise or fall with a feature."""
        return True

    @property
    def is_scorecard(self) -> bool:
        """If so, it has two classes, and calibration may only shift and scale its log-odds."""
        return False


class TreeParams(Params):
    """The limits on a Gini tree."""

    max_depth: MaxDepth = None
    min_samples_split: MinSamplesSplit = 2
    min_samples_leaf: MinSamplesLeaf = 1
    cp: Cp = 0.0
