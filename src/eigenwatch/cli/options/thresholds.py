"""The options that describe a threshold watch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from eigenwatch.cli.options.functions import load_function
from eigenwatch.cli.options.windows import WindowOptions
from eigenwatch.models.text import tokens
from eigenwatch.protocol.monitor.strategy import Strategy
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import split_names
from eigenwatch.watches.threshold.clustering_paper.guards import Cluster
from eigenwatch.watches.threshold.escrow import ThresholdEscrow
from eigenwatch.watches.threshold.function import FunctionWatch
from eigenwatch.watches.threshold.gain import GainWatch
from eigenwatch.watches.threshold.histogram import HistogramWatch
from eigenwatch.watches.threshold.maths.function import NORMS
from eigenwatch.watches.threshold.ratio import RatioWatch
from eigenwatch.watches.threshold.watch import ThresholdWatch

_ANY_OTHER = "*"
_SHRINKAGE = 0.1
_WIDEST_BUILT_IN = 2
"""The values in a row of a ratio, or of a term and its label."""


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(WindowOptions):
    term: Annotated[
        list[str] | None,
        Option(metavar="WORD", help="Watch this term's information gain, in bits. Repeats."),
    ] = None
    text: Annotated[str | None, Option(metavar="FIELD", help="--term: the document's text.")] = None
    label: Annotated[
        str | None, Option(metavar="FIELD=VALUE", help="--term: a value, or a member of a list.")
    ] = None
    ratio: Annotated[
        str | None, Option(metavar="A,B", help="Watch the sum of column A over the sum of B.")
    ] = None
    histogram: Annotated[
        str | None, Option(metavar="FIELD", help="Watch its KL divergence from --reference.")
    ] = None
    reference: Annotated[
        str | None,
        Option(metavar="SHARES", help="--histogram: VALUE=SHARE,...,*=SHARE; with --edges, A,B,C."),
    ] = None
    edges: Annotated[
        str | None, Option(metavar="X,Y", help="--histogram: where a number's bins meet.")
    ] = None
    function: Annotated[
        str | None,
        Option(metavar="MODULE:NAME", help="Watch your function of the average of --columns."),
    ] = None
    threshold: Annotated[
        float | None, Option(metavar="R", help="Say whenever the function is above R, or not.")
    ] = None
    band: Annotated[
        float, Option(metavar="B", help="Turn above past R + B, and below at R - B.")
    ] = 0.0
    below: Annotated[
        bool, Option(help="Open an incident when the function falls to R, not when it passes R.")
    ] = False
    norm: Annotated[str, Option(metavar="|".join(NORMS), help="cluster: the norm.")] = "l2"
    alpha: Annotated[
        float, Option(metavar="A", help="cluster: 0 to 1; higher makes smaller clusters.")
    ] = 0.7
    weights: Annotated[bool, Option(help="cluster: allow livelier nodes more drift.")] = True
    clustering: Annotated[bool, Option(help="cluster: let unlike nodes balance.")] = True

    @property
    def names_a_function(self) -> bool:
        return any(o is not None for o in (self.term, self.ratio, self.histogram, self.function))

    def threshold_watches(self) -> list[Watch]:
        columns = self.column_names
        window, span_s = self.window_size(max(len(columns), _WIDEST_BUILT_IN))
        shrinkage = _SHRINKAGE if span_s else 0.0
        cluster = Cluster(self.norm, self.alpha, self.weights, self.clustering, shrinkage)
        strategy = self.strategy_among(
            {"escrow": ThresholdEscrow(), "lean": ThresholdEscrow(), "cluster": cluster},
            "a threshold",
        )
        if self.threshold is None:
            raise InputError("say what to compare the function with: --threshold R")
        shared = window, self.threshold, self.band, strategy
        watches = self._gain_watches(shared) if self.term is not None else []
        if self.ratio is not None:
            if len(pair := split_names(self.ratio)) != 2:
                raise InputError(f"--ratio takes two columns, A,B, not {self.ratio!r}")
            watches.append(RatioWatch(pair[0], pair[1], *shared))
        if self.histogram is not None:
            reference, edges, values = self._bins()
            watches.append(HistogramWatch(self.histogram, reference, edges, values, *shared))
        if self.function is not None:
            if not columns:
                raise InputError("say what the function takes the average of: --columns A,B,C")
            name = load_function(self.function)
            watches.append(FunctionWatch(name, columns, *shared, name))
        return [watch.replace(span_s=span_s, below=self.below) for watch in watches]

    def _gain_watches(self, shared: tuple[int, float, float, Strategy]) -> list[ThresholdWatch]:
        if self.text is None or self.label is None or not self.term:
            raise InputError("information gain needs --text FIELD, --label FIELD=VALUE and --term")
        field, _, value = map(str.strip, self.label.partition("="))
        if not field or not value:
            raise InputError(f"--label takes FIELD=VALUE, not {self.label!r}")
        terms = dict.fromkeys(map(_as_token, self.term))
        return [GainWatch(self.text, field, value, term, *shared, term) for term in terms]

    def _bins(self) -> tuple[tuple[float, ...], tuple[float, ...], tuple[str, ...]]:
        if self.reference is None:
            raise InputError("say what to compare the histogram with: --reference SHARES")
        entries = split_names(self.reference)
        if self.edges is not None:
            edges = _numbers(split_names(self.edges), "--edges")
            return _numbers(entries, "--reference"), edges, ()
        pairs = [tuple(map(str.strip, entry.rpartition("=")[::2])) for entry in entries]
        pairs.sort(key=lambda pair: pair[0] == _ANY_OTHER)
        values = tuple(value for value, _ in pairs)
        if not all(values) or values.count(_ANY_OTHER) != 1:
            raise InputError(
                "without --edges, --reference takes VALUE=SHARE pairs and one *=SHARE for all "
                f"other values, such as 200=95,404=4,*=1, not {self.reference!r}"
            )
        return _numbers([share for _, share in pairs], "--reference"), (), values[:-1]


def _as_token(term: str) -> str:
    """A term as documents spell it. Anything but one token is left for the watch to refuse."""
    found = tokens(term)
    whole = len(found) == 1 and tokens(f"a{term.strip()}a") == tokens(f"a{found[0]}a")
    return found[0] if whole else term


def _numbers(listed: Sequence[str], flag: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, listed))
    except ValueError:
        raise InputError(f"{flag} needs numbers, not {','.join(listed)[:80]!r}") from None
