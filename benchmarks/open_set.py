"""Over-65s as a class unseen by a model of sex in under-45s: python -m benchmarks.open_set"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

from bids_app.models.settings import OpenSetSettings

from .places import print_table
from .tensors import adapted, load_site, trained


def rows(source_name: str, target_name: str) -> Iterator[tuple[str, str, float, float]]:
    source, target = load_site(f"t1w/{source_name}"), load_site(f"t1w/{target_name}")
    source = source.where(source.table.age < 45)
    target = target.where((target.table.age < 45) | (target.table.age > 65))
    unseen = (target.table.age > 65).to_numpy()
    model = adapted(
        trained(source, "cda", {"training": {"steps": 500}}), source, target, open_set=True
    )
    cohort = target.cohort(model.description)
    called = model.predict(cohort).unknown
    print(
        f"{source_name} to {target_name}: the default threshold accepts "
        f"{1 - called[~unseen].mean():.0%}"
        f" of known scans and finds {called[unseen].mean():.0%} of the {unseen.sum()} unseen."
    )
    for score in ("entropy", "energy", "mahalanobis"):
        model.novelty.settings = OpenSetSettings(score=score)
        values = model.scored(map(model.alignment, cohort.chunks()))[2].numpy()
        recall = (values[unseen] > np.quantile(values[~unseen], 0.9)).mean()
        yield (
            f"{source_name} to {target_name}",
            score,
            float(roc_auc_score(unseen, values)),
            float(recall),
        )


if __name__ == "__main__":
    found = [*rows("ixi-guys", "ixi-hh"), *rows("ixi-hh", "ixi-guys")]
    print_table(("Direction", "Score", "AUROC", "Unknown recall at 90% of known accepted"), found)
