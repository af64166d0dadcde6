"""Monotone gradient-boosted trees, trained with whole blocks masked, and their served form."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from scoring.plos.inputs import INPUTS
from scoring.plos.model import Node, TreeSplit
from training.stats.regression import Floats, logit
from training.studies.plos.stays import COLUMNS_OF, PlosCohort, lacks

ROUNDS = 150
MASKED_SHARE = 0.25
"""How often each block is hidden from a stay."""
COPIES = 2
"""Of each stay, masked differently."""


@dataclass(frozen=True)
class Boosting:
    depth: int

    def __str__(self) -> str:
        return f"depth {self.depth}"

    def fit(self, stays: PlosCohort) -> "FittedTrees":
        settings = {
            "objective": "binary:logistic",
            "max_depth": self.depth,
            "learning_rate": 0.1 / self.depth,
            "min_child_weight": 5,
            "reg_lambda": 10,
            "subsample": 0.7,
            "colsample_bynode": 0.25,
            "max_bin": 32,
            "monotone_constraints": tuple(i.effect * i.direction for i in INPUTS.values()),
            "base_score": 0.5,
            "nthread": 1,
        }
        start = float(logit(np.asarray(stays.outcome.mean())))
        values = _masked_at_random(np.tile(stays.values, (COPIES, 1)))
        data = xgboost.DMatrix(
            values,
            np.tile(stays.outcome, COPIES),
            weight=np.full(len(values), 1 / COPIES),
            base_margin=np.full(len(values), start),
            nthread=1,
        )
        return FittedTrees(start, xgboost.train(settings, data, ROUNDS))


@dataclass(frozen=True)
class FittedTrees:
    start: float
    booster: Any

    def log_odds(self, values: Floats) -> Floats:
        margin = self.booster.inplace_predict(values, predict_type="margin")
        return np.asarray(margin + self.start, dtype=float)

    def nodes(self, weight: float) -> tuple[Node, ...]:
        """The served trees, which sum to `weight` x `log_odds`."""
        dumps = self.booster.get_dump(dump_format="json")
        return (Node(weight * self.start), *(_node(json.loads(dump), weight) for dump in dumps))


def _masked_at_random(values: Floats) -> Floats:
    """A block that a stay really lacks is first filled from another stay.

    Trees would otherwise learn which hospitals chart it, which means nothing anywhere else.
    """
    random = np.random.default_rng(0)
    for block, columns in COLUMNS_OF.items():
        lacking, inputs = lacks(values, block), values[:, columns]
        if not lacking.all():
            inputs[lacking] = random.choice(inputs[~lacking], lacking.sum())
        inputs[random.random(len(values)) < MASKED_SHARE] = np.nan
        values[:, columns] = inputs
    return values


def _node(dump: dict[str, Any], weight: float) -> Node:
    if "leaf" in dump:
        return Node(round(weight * dump["leaf"], 6))
    used = list(INPUTS.values())[int(dump["split"].removeprefix("f"))]
    children = {child["nodeid"]: _node(child, weight) for child in dump["children"]}
    # XGBoost compares in single precision. This is the least double that rounds to its threshold.
    single = np.float32(dump["split_condition"])
    threshold = (float(single) + float(np.nextafter(single, np.float32("-inf")))) / 2
    below, above = children[dump["yes"]], children[dump["no"]]
    split = TreeSplit(used.name, threshold, below, above, dump["missing"] == dump["yes"])
    return Node(split.follow(used.normal).log_odds, split)
