"""The promise, recomputed from raw rows with none of the product's mathematics."""

import numpy as np


def gap(model, rows):
    """The smallest tolerance at which a model event's promise holds for these rows."""
    centred = rows - rows[0]
    mean = (rows[0] - model["mean"]) + centred.mean(axis=0)
    covariance = np.atleast_2d(np.cov(centred.T, bias=True))
    floored = np.array(model["covariance"]) + np.diag(model["floor"])
    scale = np.sqrt(floored.diagonal())
    unscale = np.outer(scale, scale)
    whiten = np.linalg.inv(np.linalg.cholesky(floored / unscale))
    change = whiten @ ((covariance - model["covariance"]) / unscale) @ whiten.T
    return max(np.abs(np.linalg.eigvalsh(change)).max(), np.linalg.norm(whiten @ (mean / scale)))


def pooled(tables, window, upto=None):
    """Every node's last `window` complete rows among its first `upto`."""
    complete = [table[:upto][np.isfinite(table[:upto]).all(axis=1)] for table in tables]
    return np.concatenate([table[-window:] for table in complete])


def check_replay(outcome, tables, window, step, tolerance):
    """Every model is within its stated error, and the promise holds after every step."""
    models = {model["step"]: model for model in outcome.events("model")}
    summary = outcome.events("summary")[0]
    assert summary["steps"] == -(-max(map(len, tables)) // step)
    assert summary["rows"] == sum(map(len, tables))
    assert min(models) == min(-(-window // step), summary["steps"])
    for number in range(min(models), summary["steps"] + 1):
        model = models[max(at for at in models if at <= number)]
        limit = 1e-4 + model["error"] if number in models else tolerance
        assert gap(model, pooled(tables, window, number * step)) <= limit, f"step {number}"


def rows_of(window):
    return window.rows().ordered()
