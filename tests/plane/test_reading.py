import bz2
import gzip
import lzma
import os
import zipfile

import numpy as np
import pyarrow.parquet
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, Table

from eigenwatch.plane.angles import positions
from eigenwatch.plane.catalogue import Catalogue
from eigenwatch.system.errors import InputError
from eigenwatch.tables import TableFormat

CLEAN = "name,ra,dec,cz\nNGC 1,150.5,-0.5,4550\nNGC 2,30.25,12.125,\nNGC 3,45.0,1.5,15941\n"
VIZIER = """#RESOURCE=yCat
#Name: J/X/one
name|ra|dec|cz
 |"h:m:s"|"d:m:s"|km/s
-----|--------|-----------|-----
NGC 1|10 02 00|-00 30     | 4550
NGC 2|02 01 00|+12 07 30.0|
NGC 3|03 00 00|+01 30 00  |15941

#Name: J/X/two
name|note
 |-
----|----
a   |b
"""
TEXTS = {
    "clean": CLEAN,
    "skyserver": "#Table1\n" + CLEAN.replace(",\n", ",null\n"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "titled": "Galaxies with ra, dec and cz\n\n" + CLEAN + ",,,\n\n",
    "european": CLEAN.replace(",", ";").replace(".", ","),
    "european thousands": CLEAN.replace(",", ";").replace(".", ",").replace("15941", "15.941"),
    "thousands": CLEAN.replace("15941", '"15,941"'),
    "tabs": CLEAN.replace(",", "\t"),
    "capitals": CLEAN.replace("ra,dec", " RA , Dec "),
    "spaces": '# ra dec cz are J2000\n# name\xa0ra dec cz\n"NGC 1"  150.5\t-0.5 4550\n'
    '"NGC 2" 30.25 12.125 -9999\n# a remark\n "NGC 3" 45 1.5 15941',
    "letters": "name,ra,dec,cz\nNGC 1,10h02m00s,−00d30m00s,4550\nNGC 2,2:01:00,12:07:30,nan\n"
    "NGC 3,3h00m,1°30′,15941",
    "vizier": VIZIER,
    "joined": CLEAN.replace("NGC 3", "name,ra,dec,cz\nNGC 3"),
    "units": "name,ra,dec,cz\nNGC 1,10.0333333333h,-0.5°,4550 km/s\nNGC 2,2.0166666667h,12.125°,\n"
    "NGC 3,3h,1.5°,15941 km/s\n",
    "json": '[{"name": "NGC 1", "ra": 150.5, "dec": -0.5, "cz": 4550}, {"name": "NGC 2", '
    '"ra": 30.25, "dec": 12.125}, {"name": "NGC 3", "ra": 45, "dec": 1.5, "cz": "15941"}]',
}


def read(path, choice=None, **table_format):
    wanted = ["ra", "dec", "cz"]
    return Catalogue.read(str(path), wanted, TableFormat(**table_format), choice, "--table")


def degrees(catalogue, ra="ra", dec="dec", unit=None):
    return np.array(positions(catalogue, ra, dec, unit, "--ra-unit"))


def assert_is_the_sample(catalogue):
    np.testing.assert_allclose(degrees(catalogue), [[150.5, 30.25, 45], [-0.5, 12.125, 1.5]])
    np.testing.assert_array_equal(catalogue.numbers("cz"), [4550, np.nan, 15941])
    assert catalogue.cells("name").to_pylist() == ["NGC 1", "NGC 2", "NGC 3"]
    assert catalogue.warnings == []


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "f").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "f"

    return write


@pytest.fixture
def table():
    cz = MaskedColumn([4550, 0, 15941], mask=[False, True, False])
    columns = [["NGC 1", "NGC 2", "NGC 3"], [150.5, 30.25, 45], [-0.5, 12.125, 1.5], cz]
    return Table(columns, names=["name", "ra", "dec", "cz"])


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_it_is_saved(file, form):
    assert_is_the_sample(read(file(TEXTS[form])))


@pytest.mark.parametrize("form", ["fits", "votable", "ascii.ipac", "ascii.ecsv", "ascii.mrt"])
def test_archive_formats_are_known_by_their_content(tmp_path, file, table, form):
    table.write(tmp_path / "download", format=form)
    assert_is_the_sample(read(tmp_path / "download"))
    assert_is_the_sample(read(file(gzip.compress((tmp_path / "download").read_bytes()))))


def test_parquet_is_a_catalogue_too(tmp_path, file):
    pyarrow.parquet.write_table(read(file(CLEAN)).table, tmp_path / "download")
    assert_is_the_sample(read(tmp_path / "download"))


def test_formats_that_are_not_read_are_named(tmp_path):
    (tmp_path / "HDF5").write_bytes(b"\x89HDF\r\n")
    with zipfile.ZipFile(tmp_path / "a spreadsheet", "w") as book:
        book.writestr("xl/workbook.xml", "")
    for kind in ("HDF5", "a spreadsheet"):
        with pytest.raises(InputError, match=f"it is {kind}"):
            read(tmp_path / kind)


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_compression_is_known_by_its_content(file, library):
    packed = library.compress(CLEAN.encode())
    assert_is_the_sample(read(file(packed)))
    with pytest.raises(InputError, match="cannot read"):
        read(file(packed[:-20]))


def test_a_pipe_is_read():
    outlet, inlet = os.pipe()
    with open(inlet, "wb") as pipe:
        pipe.write(gzip.compress(CLEAN.encode()))
    with open(outlet, "rb"):
        assert_is_the_sample(read(f"/dev/fd/{outlet}"))


def test_fill_values_are_missing_but_a_luminosity_is_not(file):
    values = read(file("cz\n1e42\n9999\n-99.99\n-1e30\n3.4028235e38\n1e99\n")).numbers("cz")
    np.testing.assert_array_equal(values, [1e42, 9999, *[np.nan] * 4])


def test_another_encoding_is_named(file):
    path = file(CLEAN.encode("utf-16"))
    assert_is_the_sample(read(path, encoding="utf-16"))
    with pytest.raises(InputError, match="--encoding"):
        read(path)


def test_columns_without_a_header_have_numbers(file):
    path = file("# remark\n1.5 2\n3 4\n")
    assert read(path, header=False).numbers("1").tolist() == [1.5, 3]
    with pytest.raises(InputError, match="--no-header"):
        read(path)


def test_rows_that_are_commented_out_are_counted(file):
    catalogue = read(file(CLEAN.replace("NGC 2", "#2").replace("NGC 3", "#N/A")))
    assert catalogue.numbers("cz").tolist() == [4550, 15941]
    assert "skipped 1 line that is not a row: '#2," in catalogue.warnings[0]


@pytest.mark.parametrize(("unit", "per_degree"), [("rad", np.pi / 180), ("arcsec", 3_600)])
def test_the_unit_of_a_column_is_used_unless_one_is_given(tmp_path, table, unit, per_degree):
    table["ra"] /= 15
    table["dec"] *= per_degree
    table["ra"].unit, table["dec"].unit = "hourangle", unit
    table.write(tmp_path / "t.ecsv")
    assert_is_the_sample(read(tmp_path / "t.ecsv"))
    assert degrees(read(tmp_path / "t.ecsv"), unit="deg")[0, 2] == pytest.approx(3)


@pytest.mark.parametrize(
    ("form", "null", "stored", "cards", "expected"),
    [
        ("I", -32768, [1500, -32768, 0], {"TSCAL1": 0.001}, [1.5, np.nan, 0]),
        ("J", 0, [1, 0, -2], {"TSCAL1": 0.5, "TZERO1": 1.0}, [1.5, np.nan, 0]),
        ("I", 32767, [-32767, 32767, -32768], {"TZERO1": 32768}, [1, np.nan, 0]),
        ("B", 255, [129, 255, 128], {"TZERO1": -128}, [1, np.nan, 0]),
        ("2I", -1, [[3, 1], [-1, 1], [0, -1]], {"TSCAL1": 0.5}, [1.5, np.nan, 0]),
    ],
)
def test_a_null_is_known_before_it_is_scaled(tmp_path, form, null, stored, cards, expected):
    unit = fits.BinTableHDU.from_columns([fits.Column("cz", form, null=null, array=stored)])
    unit.writeto(path := tmp_path / "t.fits")
    for card, value in cards.items():
        fits.setval(path, card, value=value, ext=1)
    name = "cz[0]" if form == "2I" else "cz"
    np.testing.assert_array_equal(read(path).numbers(name), expected)


@pytest.mark.parametrize(
    ("kind", "form", "null"),
    [(fits.BinTableHDU, "I", "-77"), (fits.BinTableHDU, "E", -77), (fits.TableHDU, "F8.2", "-77")],
)
def test_a_null_may_be_written_otherwise_than_the_standard_says(tmp_path, kind, form, null):
    unit = kind.from_columns([fits.Column("cz", form, array=np.array([-77, 10]))])
    unit.writeto(path := tmp_path / "t.fits")
    fits.setval(path, "TNULL1", value=null, ext=1)
    np.testing.assert_array_equal(read(path).numbers("cz"), [np.nan, 10])


def test_an_unsigned_column_keeps_the_nulls_that_astropy_wrote(tmp_path):
    cz = MaskedColumn([1, 2, 0], mask=[False, True, False], dtype="u2", fill_value=65535)
    Table({"cz": cz}).write(tmp_path / "t.fits")
    np.testing.assert_array_equal(read(tmp_path / "t.fits").numbers("cz"), [1, np.nan, 0])


@pytest.mark.parametrize("form", ["F8.1", "I8"])
@pytest.mark.parametrize("null", ["NaN", "INDEF", "***", "-1", ""])
def test_an_ascii_table_has_nulls_of_any_spelling(tmp_path, file, form, null):
    unit = fits.TableHDU.from_columns([fits.Column("cz", form, array=np.array([4550, 777, 0]))])
    unit.writeto(path := tmp_path / "t.fits")
    fits.setval(path, "TNULL1", value=null, ext=1)
    cell = b"   777.0" if form == "F8.1" else b"     777"
    catalogue = read(file(path.read_bytes().replace(cell, null.rjust(8).encode())))
    np.testing.assert_array_equal(catalogue.numbers("cz"), [4550, np.nan, 0])


def test_radians_are_suggested_and_then_apply_to_both_angles(file):
    path = file("ra,dec\n6.2832,-1.571\n0.5,0.25\n")
    degrees(catalogue := read(path))
    assert "--ra-unit rad" in catalogue.warnings[0]
    right = np.degrees([[6.2832, 0.5], [-1.571, 0.25]])
    np.testing.assert_allclose(degrees(read(path), unit="rad"), right)
    np.testing.assert_allclose(
        degrees(read(file("ra,dec\n6.2832 rad,-1.571\n0.5 rad,0.25"))), right
    )
    degrees(catalogue := read(file("ra,dec\n5.5,-30\n0.5,0.25\n")))
    assert "--ra-unit hour" in catalogue.warnings[0]
    with pytest.raises(InputError, match="-30 cannot be a declination in radians"):
        degrees(catalogue, unit="rad")


def test_a_vector_column_gives_a_column_for_each_band(tmp_path, table):
    table["petroRad"] = np.arange(15, dtype=">f4").reshape(3, 5)
    table.write(tmp_path / "t.fits")
    assert read(tmp_path / "t.fits").numbers("petroRad[3]").tolist() == [3, 8, 13]


@pytest.mark.parametrize(
    ("form", "ra", "dec"), [("ascii.mrt", "ra", "de"), ("ascii.ecsv", "at.ra", "at.dec")]
)
def test_positions_as_journals_and_astropy_write_them(tmp_path, table, form, ra, dec):
    table["at"] = SkyCoord(table["ra"], [-1.5, 12.125, 1.5], unit="deg")
    table["at", "cz"].write(tmp_path / "t", format=form)
    found = degrees(read(tmp_path / "t"), ra, dec)
    np.testing.assert_allclose(found, [[150.5, 30.25, 45], [-1.5, 12.125, 1.5]])


def test_of_two_tables_that_would_do_one_must_be_chosen(tmp_path, table):
    units = [fits.BinTableHDU(table[:1], name="NORTH"), fits.BinTableHDU(table, name="SOUTH")]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(path := tmp_path / "t.fits")
    assert [len(read(path, choice)) for choice in ("north", "2")] == [1, 3]
    with pytest.raises(InputError, match=r"--table from 1 \(NORTH\), 2 \(SOUTH\)"):
        read(path)


@pytest.mark.parametrize("form", ["fits", "votable"])
def test_a_download_that_was_cut_short_is_refused(tmp_path, file, table, form):
    table[[0, 1, 2] * 200].write(tmp_path / "whole", format=form)
    with pytest.raises(InputError, match="cut short"):
        read(file((tmp_path / "whole").read_bytes()[:9000]))


def test_rows_are_never_fetched_from_elsewhere(tmp_path, file):
    (tmp_path / "there.csv").write_text(CLEAN)
    address = (tmp_path / "there.csv").as_uri()
    with pytest.raises(InputError, match="No such file"):
        read(address)
    data = f'<DATA><BINARY><STREAM href="{address}"/></BINARY></DATA>'
    with pytest.raises(InputError, match="another address"):
        read(file(f"<VOTABLE><RESOURCE><TABLE>{data}</TABLE></RESOURCE></VOTABLE>"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("ra,dec,cz\n", "no rows"),
        (CLEAN + "NGC 4,1\n", "row 4: it has 2 cells"),
        (CLEAN.replace("dec", "de"), "no column named 'dec'; it has 'name', 'ra', 'de'"),
        (CLEAN.replace("name", "ra"), "2 columns are named 'ra'"),
        (CLEAN.replace("30.25", "3o"), "row 2: in column 'ra', '3o' is not a number"),
        ("ra,dec\n1 grad,2\n", "grad is not degrees, hours or radians"),
        (CLEAN.replace("12.125", "112"), "row 2: .* 112 cannot be a declination"),
        (CLEAN.replace("30.25", "02:01:00"), "row 1: .* not sexagesimal like the rest"),
    ],
)
def test_faults_are_named(file, text, cause):
    with pytest.raises(InputError, match=cause):
        degrees(read(file(text)))


@pytest.mark.parametrize(
    ("name", "ra", "dec", "choice", "rows", "first"),
    [
        ("irsa_2mass_psc.tbl", "ra", "dec", None, 24, (12.317557, 3.396541)),
        ("ned_near_position_votable.xml", "RA(deg)", "DEC(deg)", None, 475, (83.8232, -5.39018)),
        ("skyserver_table1.csv", "ra", "dec", None, 139, (257.82458, 64.133257)),
        ("vizier_single_table.tsv", "RAJ2000", "DEJ2000", None, 50, (6.021667, -72.080833)),
        ("vizier_arp_two_tables.tsv", "RAJ2000", "DEJ2000", "1", 338, (141.158333, 49.356667)),
        ("vizier_arp_two_tables.tsv", "RAJ2000", "DEJ2000", "2", 592, (0.080417, 22.990556)),
    ],
)
def test_files_as_the_archives_serve_them(real_data, name, ra, dec, choice, rows, first):
    path = str(real_data / "galaxies/formats" / name)
    found = degrees(Catalogue.read(path, [ra, dec], TableFormat(), choice, ""), ra, dec)
    assert np.isfinite(found).sum() == 2 * rows
    assert found[:, 0] == pytest.approx(first, abs=1e-6)
