import itertools

import numpy as np
import pytest
from scipy.spatial import ConvexHull, Delaunay

from eigenwatch.plane.geometry import cross_match, delaunay_density, directions, repeats
from eigenwatch.system.errors import InputError


def test_density_is_four_over_the_volume_around_each_inner_point():
    points = np.random.default_rng(0).normal(size=(150, 3))
    cells = Delaunay(points).simplices
    volumes = np.array([abs(np.linalg.det(np.diff(points[c], axis=0))) / 6 for c in cells])
    expected = np.array([4 / volumes[(cells == n).any(axis=1)].sum() for n in range(150)])
    expected[ConvexHull(points).vertices] = np.nan
    np.testing.assert_allclose(delaunay_density(points), expected, rtol=1e-9)


def test_a_uniform_field_has_its_true_density():
    points = np.random.default_rng(0).uniform(size=(4000, 3))
    inner = (np.abs(points - 0.5) < 0.35).all(axis=1)
    assert 1 / np.mean(1 / delaunay_density(points)[inner]) == pytest.approx(4000, rel=0.05)


def test_a_lattice_drops_its_faces_and_keeps_its_inside():
    points = np.array(list(itertools.product(range(5), repeat=3)), float)
    inside = ((points > 0) & (points < 4)).all(axis=1)
    assert (np.isfinite(delaunay_density(points)) == inside).all()


def test_points_too_close_to_tell_apart_share_a_density():
    points = np.random.default_rng(0).normal(size=(100, 3))
    points[:2] = [[0, 0, 0], [1e-17, 0, 0]]
    density = delaunay_density(points)
    assert density[0] == density[1] == pytest.approx(delaunay_density(points[1:])[0])


def test_a_tilted_sheet_is_refused():
    sheet = np.random.default_rng(0).normal(size=(50, 2)) @ [[1, 2, 3], [0, 1, -1]] + 5
    with pytest.raises(InputError, match="coplanar"):
        delaunay_density(sheet)


def sky(*positions):
    return directions(*np.array(positions, float).T)


def test_matching_crosses_zero_hours_and_the_pole():
    second = 1 / 3600
    ours = sky((360 - second / 2, 0), (10, 90 - second / 2), (50, 0), (np.nan, 0))
    theirs = sky((np.nan, 0), (190, 90 - second), (second / 2, 0), (50, 2.1 * second))
    rows, arcsec = cross_match(ours, theirs, radius_arcsec=2)
    assert rows.tolist() == [2, 1, -1, -1]
    np.testing.assert_allclose(arcsec, [1, 1.5, np.nan, np.nan], rtol=1e-5)


def test_a_counterpart_goes_to_the_nearer_of_two_galaxies():
    rows, _ = cross_match(sky((1, 0.0004), (1, 0.0001)), sky((1, 0)), radius_arcsec=2)
    assert rows.tolist() == [-1, 0]


def test_of_repeated_positions_the_first_usable_row_stays():
    positions = sky((0, 2), (3, 4), (360, 2), (0, 2), (3, 4))
    usable = np.array([False, True, True, True, True])
    assert repeats(positions, usable).tolist() == [True, False, False, True, True]
