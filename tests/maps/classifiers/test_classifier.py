"""The classifier, the majority filter and the samples, each against the obvious slow way."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eigenwatch.maps.classifiers.gaussian import Gaussian
from eigenwatch.maps.classifiers.layers import Layers, majority
from eigenwatch.maps.classifiers.training import Folds, PixelSample, Trainer
from eigenwatch.maps.labels.classes import coloured
from eigenwatch.models.moments import Moments

seeds = st.integers(0, 1 << 32)


def fitted(classes):
    return Gaussian.fit([Moments.of(rows) for rows in classes], [len(rows) for rows in classes])


@settings(max_examples=25)
@given(seeds, st.integers(1, 12), st.sampled_from([0.0, 1e9]))
def test_large_classes_get_their_textbook_probabilities(seed, bands, offset):
    random = np.random.default_rng(seed)
    shapes = np.eye(bands) + random.normal(0, 0.3 / bands, (3, bands, bands))
    classes = [
        random.normal(size=(count, bands)) @ shape + random.normal(size=bands) / 2 + offset
        for count, shape in zip((3000, 6000, 9000), shapes, strict=True)
    ]
    pixels = np.vstack([rows[:200] for rows in classes])
    odds = []
    for rows in classes:
        gap, covariance = pixels - rows.mean(axis=0), np.atleast_2d(np.cov(rows.T))
        distance = (gap @ np.linalg.inv(covariance) * gap).sum(axis=1)
        odds.append(len(rows) * np.exp(-distance / 2) / np.sqrt(np.linalg.det(covariance)))
    chance = np.array(odds) / sum(odds)
    layers = fitted(classes).classify(pixels.T, extras=True)
    assert abs(layers.confidence - 100 * chance.max(axis=0)).max() < 2
    assert (chance[layers.classes - 1, range(len(pixels))] > chance.max(axis=0) - 0.02).all()


def test_one_pixel_classes_and_flat_or_repeated_bands_work():
    spread = np.random.default_rng(0).normal(100, 5, (500, 1))
    classes = [np.hstack((v, v, 0 * v + 7)) for v in (spread, np.array([[300.0]]))]
    pixels = np.array([[104, 104, 7], [295, 295, 7], [305, 305, 9]]).T
    assert fitted(classes).classify(pixels).classes.tolist() == [1, 2, 2]


def test_a_pixel_unlike_anything_trained_is_marked_and_keeps_a_class():
    random = np.random.default_rng(0)
    classes = [random.normal(mean, 1, (50_000, 4)) for mean in (0, 10)]
    model = fitted(classes)
    assert 0.0003 < (model.classify(classes[0].T, extras=True).unlike > 100).mean() < 0.002
    strange = model.classify(np.array([[50, -3e38], [-50, 3e38], [0, 0], [0, 0]], "f4"), True)
    assert strange.unlike.tolist() == [255, 255]
    assert strange.classes.all() and strange.confidence.all()


@settings(max_examples=30)
@given(seeds, st.sampled_from([3, 5, 15]))
def test_the_majority_filter_agrees_with_counting(seed, size):
    classes = np.random.default_rng(seed).choice(np.array([0, 1, 2, 255], np.uint8), (9, 17))
    smoothed, reach = majority(classes, size), size // 2
    for (y, x), own in np.ndenumerate(classes):
        near = classes[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
        votes = np.bincount(near[near > 0], minlength=256)
        assert smoothed[y, x] == (own if not own or votes[own] == votes.max() else votes.argmax())


def test_a_sample_stays_small_and_fair_while_its_moments_stay_exact():
    joined = PixelSample.of(np.zeros((90_000, 4)), [1]) + PixelSample.of(np.ones((10_000, 4)), [2])
    assert len(joined.pixels) < 10_000
    assert joined.pixels.mean() == pytest.approx(0.1, abs=0.015)
    assert (joined.count, joined.moments.mean[0]) == (100_000, pytest.approx(0.1))


def test_a_polygon_is_never_tested_by_a_model_that_saw_it():
    folds = Folds(covers=None)
    for value, (code, fold) in enumerate([(1, 0), (1, 1), (2, 0), (2, 1), (3, 0)]):
        folds.add(code, fold, PixelSample.of(np.full((10, 1), float(value)), [value]))

    class Memoriser:
        def fit(self, pixels, classes):
            self.seen = dict(zip(pixels[:, 0], classes, strict=True))
            assert set(classes) == {1, 2, 3}

        def predict(self, pixels):
            return [self.seen.get(value, 3) for value in pixels[:, 0]]

    accuracy = Trainer(plugin=Memoriser).test(coloured(enumerate("abc", 1)), folds)
    assert accuracy.confusion == [[0, 0, 20], [0, 0, 20], [0, 0, 0]]
    assert (accuracy.overall, accuracy.classes[2].recall) == (0, None)


def test_layers_come_back_as_they_were_packed_or_not_at_all():
    classes = np.array([[1, 523, 0]], np.uint16)
    layers = Layers(classes, classes.astype(np.uint8), np.ones((1, 3), np.uint8))
    assert all(map(np.array_equal, Layers.unpack(layers.pack(), (1, 3)), layers))
    for damaged in (b"", b"\x02junk", layers.pack()[:-2], Layers(classes[:, :2]).pack()):
        with pytest.raises(ValueError, match="a tile"):
            Layers.unpack(damaged, (1, 3))
