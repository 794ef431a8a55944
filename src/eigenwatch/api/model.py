"""The fleet's model, under scikit-learn's names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eigenwatch.api.rows import Wanted, as_table
from eigenwatch.models.arrays import Matrix, Vector, stack_fields
from eigenwatch.models.transforms import Transform, Transformer


class Model:
    """What `sklearn.decomposition.PCA` would fit to the pooled windows, up to the axes' signs.

    It is built from a `model` event, and does not change afterwards.

    >>> model = Model({
    ...     "columns": ["a", "b"], "rows": 5, "mean": [1, 2],
    ...     "eigenvalues": [4, 0.8], "eigenvectors": [[0, 1], [1, 0]],
    ... })
    >>> model.explained_variance_
    array([5., 1.])
    >>> model.transform({"a": 1.5, "b": 5})
    array([[3. , 0.5]])
    """

    def __init__(self, event: Mapping[str, Any]) -> None:
        values = np.array(event["eigenvalues"], np.float64)
        self.n_samples_: int = event["rows"]
        self.feature_names_in_ = np.array(event["columns"], object)
        self.mean_: Vector = np.array(event["mean"], np.float64)
        self.components_: Matrix = np.array(event["eigenvectors"], np.float64)
        # An event divides by the rows, and scikit-learn by one fewer.
        self.explained_variance_: Vector = values * self.n_samples_ / max(self.n_samples_ - 1, 1)
        self.explained_variance_ratio_: Vector = values / (values.sum() or 1)
        self._transforms = [Transform(**fields) for fields in event.get("transforms", ())]

    def transform(self, rows: Any) -> Matrix:
        """Project what `Node.push` takes onto the components, after the watch's transforms."""
        columns = tuple(self.feature_names_in_)
        raw = stack_fields(as_table(rows, Wanted(columns)), columns)
        transformed, _ = Transformer(self._transforms, columns).apply(raw)
        return (transformed - self.mean_) @ self.components_.T

    def __repr__(self) -> str:
        return f"<Model of {', '.join(self.feature_names_in_)} from {self.n_samples_:,} rows>"
