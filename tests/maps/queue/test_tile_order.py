"""The lazy order against a plain sort of every tile."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eigenwatch.maps.queue.order import Order, TileOrder, hilbert_index
from eigenwatch.maps.scene.pyramid import Box, Pyramid


@pytest.mark.parametrize(("dimensions", "bits"), [(2, 1), (2, 5), (3, 1), (3, 4)])
def test_the_curve_visits_every_cell_once_by_single_steps(dimensions, bits):
    cells = {hilbert_index(p, bits): p for p in product(range(1 << bits), repeat=dimensions)}
    path = np.array([cells[index] for index in range(1 << bits * dimensions)])
    assert (abs(np.diff(path, axis=0)).sum(axis=1) == 1).all()


def sort_key(pyramid, weights, order, level, view):
    def curve(level, x, y):
        point = (x << level, y << level, level)[: 3 if pyramid.levels > 1 else 2]
        return hilbert_index(point, pyramid.doublings)

    def key(number):
        own, x, y = pyramid.tile(number)
        left, top, right, bottom = (
            edge // (16 << own) for edge in (*view[:2], view.right - 1, view.bottom - 1)
        )
        ring = max(left - x, x - right, top - y, y - bottom, 0) + abs(own - level)
        middle = [(view[n] + view[n + 2] - 1) // 2 // (16 << level) for n in (0, 1)]
        along = abs(curve(own, x, y) - curve(level, *middle))
        weight = int(weights[number])
        rank = {Order.VIEW: ring / weight, Order.HILBERT: along / weight, Order.ROWS: number}
        return rank[order], curve(own, x, y)

    return key


@settings(max_examples=60)
@given(st.integers(0, 1 << 32), st.sampled_from(Order), st.booleans())
def test_tiles_come_as_if_sorted_again_after_every_pan(seed, kind, every_level):
    random = np.random.default_rng(seed)
    width, height = random.integers(1, 220, 2).tolist()
    pyramid = (Pyramid.whole if every_level else Pyramid)(width, height, 16)
    weights = random.choice(np.array([0, 1, 1, 1, 3, 255], np.uint8), pyramid.count)
    order, waiting = TileOrder(pyramid, weights, kind), set(np.flatnonzero(weights).tolist())
    while waiting:
        level = int(random.integers(pyramid.levels))
        (left, right), (top, bottom) = (sorted(random.integers(n, size=2)) for n in (width, height))
        view = Box(*map(int, (left, top, right + 1, bottom + 1)))
        order.look_at(level, view)
        expected = sorted(waiting, key=sort_key(pyramid, weights, kind, level, view))[:25]
        for number in [order.take() for _ in expected[:3]]:
            order.put_back(number)
        assert [order.take() for _ in expected] == expected
        waiting -= set(expected)
        assert order.waiting == len(waiting)
    assert order.take() is None


def test_the_work_of_a_pan_follows_the_view_and_not_the_scene():
    def blocks_ranked(side):
        pyramid = Pyramid.whole(side * 256, side * 256, 256)
        order = TileOrder(pyramid, np.ones(pyramid.count, np.uint8), Order.VIEW)
        order.look_at(0, Box(5 * 256, 9 * 256, 8 * 256, 12 * 256))
        taken = {pyramid.tile(order.take()) for _ in range(9)}
        assert taken == set(product([0], (5, 6, 7), (9, 10, 11)))
        return order.blocks_ranked

    assert blocks_ranked(1024) < 2 * blocks_ranked(32)
