"""Documents and labels as users have them, and what is refused."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from eigenwatch.models import text

GAIN = ("--text=text", "--label=labels=earn", "--window=8", "--json")
PERFECT = [{"text": "Profit, up!", "labels": ["acq", "earn"]}, {"text": "profits", "labels": []}]


@pytest.fixture
def simulate(cli, tmp_path):
    def run(documents, *options, suffix="jsonl"):
        path = tmp_path / f"news.{suffix}"
        if suffix == "parquet":
            pyarrow.parquet.write_table(pa.Table.from_pylist(documents), path)
        elif suffix == "csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([documents[0], *(d.values() for d in documents)])
        else:
            path.write_text("".join(json.dumps(document) + "\n" for document in documents))
        return cli("simulate", path, *GAIN, *options)

    return run


def values(outcome):
    return [verdict["value"] for verdict in outcome.events("verdict")]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("split", [(), ("--nodes=3",), ("--by=desk",)])
def test_text_and_lists_survive_every_format_and_split(simulate, suffix, split):
    documents = [{**document, "desk": desk} for desk in ("NA", "EU") for document in PERFECT]
    outcome = simulate(documents, "--term=PROFIT", "--threshold=0.5", *split, suffix=suffix)
    (verdict,) = outcome.events("verdict")
    assert (verdict["term"], verdict["value"], verdict["rows"]) == ("profit", 1, 4)


@pytest.mark.parametrize(
    ("term", "present", "absent"),
    [
        ("café", "Le CAFE\u0301.", "cafe"),
        ("Cafe\u0301", "café", "cafés"),
        ("ПРИБЫЛЬ", "прибыль2024", "прибыльный"),
        ("हिंदी", "यह हिंदी है", "हिंद"),
        ("利益", "利益、增加", "利益率"),
        ("profit", "ｐｒｏﬁｔ™", "pro_fit"),
    ],
)
def test_accents_and_other_scripts(simulate, term, present, absent):
    documents = [{"text": present, "labels": "earn"}, {"text": absent, "labels": "earnest"}]
    assert values(simulate(documents, f"--term={term}", "--threshold=0.5")) == [1]


@pytest.mark.parametrize(
    ("label", "yes", "no"), [("1", 1.0, 10), ("true", True, False), ("7", [3, 7], [77])]
)
def test_labels_that_are_not_words(simulate, label, yes, no):
    documents = [{"text": "a", "labels": yes}, {"text": "b", "labels": no}]
    outcome = simulate(documents, "--term=a", "--threshold=0.5", f"--label=labels={label}")
    assert values(outcome) == [1]


@pytest.mark.parametrize("strategy", ["escrow", "cluster"])
@pytest.mark.parametrize(
    ("term", "labels", "warning"),
    [
        ("absent", None, "none of the first 16 documents have the term 'absent'"),
        ("profit", ["earn"], "all of the first 16 documents have labels=earn"),
        ("profit", [], "none of the first 16 documents have labels=earn"),
    ],
)
def test_a_gain_of_nothing_is_not_above_zero(simulate, strategy, term, labels, warning):
    documents = [d if labels is None else {**d, "labels": labels} for d in [*PERFECT, PERFECT[1]]]
    options = f"--term={term}", "--threshold=0", f"--strategy={strategy}", "--nodes=2"
    outcome = simulate(documents * 15, *options)
    assert [(v["above"], v["value"]) for v in outcome.events("verdict")] == [(False, 0)]
    assert warning in outcome.events("warning")[0]["text"]


@pytest.mark.parametrize("strategy", ["escrow", "cluster"])
def test_a_threshold_of_zero_tells_independence_from_the_least_dependence(simulate, strategy):
    cycle = [{"text": t, "labels": label} for t in "ab" for label in ("earn", "x", "x", "x")]
    documents = [*cycle, {"text": "b", "labels": "earn"}, *cycle]
    outcome = simulate(documents, "--term=a", "--threshold=0", f"--strategy={strategy}")
    verdicts = [(verdict["step"], verdict["above"]) for verdict in outcome.events("verdict")]
    assert verdicts[:2] == [(8, False), (9, True)]
    assert not verdicts[-1][1]


def test_empty_text_is_a_document_and_a_missing_field_is_skipped(simulate):
    documents = [PERFECT[0], {"text": "", "labels": ""}, {"labels": []}, {"text": "x"}]
    outcome = simulate(documents, "--term=profit", "--threshold=0.5")
    assert values(outcome) == [1]
    assert outcome.events("summary")[0]["nodes"][0]["missing"] == {"text": 1, "labels": 1}


def test_in_csv_an_empty_cell_is_a_value_and_a_blank_row_is_no_document(simulate):
    long = {"text": "profit\n" * 30_000, "labels": "earn"}
    documents = [long, {"text": "NA", "labels": ""}, {"text": "", "labels": ""}]
    outcome = simulate(documents, "--term=profit", "--threshold=0.5", suffix="csv")
    assert values(outcome) == [1]


def test_many_terms_share_one_pass_and_their_messages(simulate, monkeypatch):
    documents = [{**d, "text": d["text"].replace("up", "net rose")} for d in PERFECT]
    documents = [documents[bit.bit_count() % 2] for bit in range(60)]
    options = "--threshold=0.97", "--nodes=3"
    one = simulate(documents, "--term=profit", *options).events("summary")[0]
    passes, tokens = [], text.tokens
    monkeypatch.setattr(text, "tokens", lambda cell: passes.append(cell) or tokens(cell))
    text.vocabularies.cache_clear()
    three = simulate(documents, "--term=profit", "--term=net", "--term=rose", *options)
    assert three.events("summary")[0]["messages"] == one["messages"] > 9
    assert sum(cell.startswith(("Profit", "profits")) for cell in passes) <= len(documents)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--threshold=1", "can never be crossed"),
        ("--threshold=-0.1", "lies between 0 and 1"),
        ("--threshold=nan", "finite"),
        ("--band=0.2", "0.1 ± 0.2 can never be crossed"),
        ("--band=-1", "the band must be 0 or more"),
        ("--term=covid19", "'covid19' can never occur"),
        ("--term=", "can never occur"),
        ("--text=body", "no column named 'body'"),
        ("--label=earn", "FIELD=VALUE"),
        ("--strategy=peer", "escrow, lean or cluster, not 'peer', for a threshold"),
        ("--strategy=cluster --columns=a", "escrow, lean or peer, not 'cluster', for a covariance"),
        ("--norm=l3", "l1, l2, linf"),
        ("--alpha=2", "between 0 and 1"),
        ("--ratio=a", "two columns"),
        ("--histogram=labels", "--reference"),
        ("--histogram=labels --reference=a=1,b=2", "*=SHARE"),
        ("--histogram=labels --reference=a=1,*=0", "must be positive"),
        ("--histogram=x --reference=1,1 --edges=1,2", "3 bins need 3"),
        ("--histogram=x --reference=1,1,1 --edges=2,1", "rising"),
        ("--function=math", "MODULE:NAME"),
        ("--function=math:sqrt --columns=a", "no eigenwatch.functions.Function named 'sqrt'"),
        ("--function=nowhere.py:f --columns=a", "cannot load nowhere.py:f"),
    ],
)
def test_refusals(simulate, options, cause):
    assert cause in simulate(PERFECT, "--term=up", "--threshold=0.1", *options.split()).refusal()
