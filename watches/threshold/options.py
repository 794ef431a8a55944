"""The options that describe a threshold watch."""

from eigenwatch.models.text import tokens
from eigenwatch.protocol.monitor.watch import Watch
from eigenwatch.system.errors import InputError
from eigenwatch.system.options import option, split_names, split_pair, switch
from eigenwatch.tables import TableFormat
from eigenwatch.watches.base import WHAT, KindOptions
from eigenwatch.watches.threshold.clustering_paper import Cluster
from eigenwatch.watches.threshold.escrow import ThresholdEscrow
from eigenwatch.watches.threshold.gain import GainWatch
from eigenwatch.watches.threshold.histogram import HistogramWatch
from eigenwatch.watches.threshold.plugins import FunctionWatch, load_functions
from eigenwatch.watches.threshold.ratio import RatioWatch
from eigenwatch.watches.threshold.watch import NORMS, ThresholdWatch

_ANY_OTHER = "*"
_SHRINKAGE = 0.1
_WIDEST_BUILT_IN = 2
"""The values in a row of a ratio, or of a term and its label."""


class ThresholdOptions(KindOptions):
    heading, advanced = "With --ratio, --histogram, --term or --function", True
    subjects = "term", "ratio", "histogram", "function"
    needing_subject = ("threshold",)

    ratio: str | None = option(
        "A,B", "Watch the sum of A over the sum of B, against --threshold.", heading=WHAT
    )
    histogram: str | None = option(
        "FIELD", "Likewise, this field's KL divergence from --reference.", heading=WHAT
    )
    term: list[str] | None = option(
        "WORD", "Likewise, a term's information gain, in bits. Repeats.", heading=WHAT
    )
    function: str | None = option(
        "MODULE:NAME", "Likewise, your function of the average of --columns.", heading=WHAT
    )
    threshold: float | None = option("R", "Open an incident while the value is above R.")
    below: bool = switch("Open it while the value is not above R.", flags="--below --no-below")
    band: float = option("B", "Turn above past R + B, and below at R - B.", 0.0)
    reference: str | None = option(
        "SHARES", "--histogram: VALUE=SHARE,...,*=SHARE; with --edges, A,B,C."
    )
    edges: str | None = option("X,Y", "--histogram: where a number's bins meet.")
    text: str | None = option("FIELD", "--term: the document's text.")
    label: str | None = option("FIELD=VALUE", "--term: a value, or a member of a list.")
    norm: str = option("|".join(NORMS), "cluster: the norm.", "l2")
    alpha: float = option("A", "cluster: 0 to 1; higher makes smaller clusters.", 0.7)
    weights: bool = switch("cluster: allow livelier nodes more drift.", True)
    clustering: bool = switch("cluster: let unlike nodes balance.", True)

    @property
    def takes_columns(self) -> bool:
        return self.function is not None

    def watches(self, table_format: TableFormat) -> list[Watch]:
        columns = self.column_names
        window, span_s = self.window_size(max(len(columns), _WIDEST_BUILT_IN))
        shrinkage = _SHRINKAGE if span_s else 0.0
        cluster = Cluster(self.norm, self.alpha, self.weights, self.clustering, shrinkage)
        strategies = {"escrow": ThresholdEscrow(), "lean": ThresholdEscrow(), "cluster": cluster}
        strategy = self.strategy_among(strategies, "escrow", "a threshold")
        if self.threshold is None:
            raise InputError("say what to compare the function with: --threshold R")
        shared = window, self.threshold
        watches = self._gain_watches(shared) if self.term is not None else []
        if self.ratio is not None:
            if len(pair := split_names(self.ratio)) != 2:
                raise InputError(f"--ratio takes two columns, A,B, not {self.ratio!r}")
            watches.append(RatioWatch(pair[0], pair[1], *shared))
        if self.histogram is not None:
            watches.append(HistogramWatch(self.histogram, *self._bins(), *shared))
        if self.function is not None:
            if not columns:
                raise InputError("say what the function takes the average of: --columns A,B,C")
            (name,) = load_functions([self.function])
            watches.append(FunctionWatch(name, columns, *shared, name))
        common = {"band": self.band, "strategy": strategy, "span_s": span_s, "below": self.below}
        return [watch.replace(**common) for watch in watches]

    def _gain_watches(self, shared: tuple[int, float]) -> list[ThresholdWatch]:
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
        entries, values = split_names(self.reference), list[str]()
        if self.edges is None:
            form = (
                "VALUE=SHARE pairs and one *=SHARE for all other values, such as 200=95,404=4,*=1"
            )
            pairs = [split_pair("without --edges, --reference", form, e, str) for e in entries]
            values = [value for value, _ in pairs if value != _ANY_OTHER]
            if len(values) != len(pairs) - 1:
                raise InputError(
                    f"without --edges, --reference takes {form}, not {self.reference!r}"
                )
            entries = tuple(share for _, share in sorted(pairs, key=lambda p: p[0] == _ANY_OTHER))
        edges = _numbers(split_names(self.edges), "--edges")
        return _numbers(entries, "--reference"), edges, tuple(values)


def _as_token(term: str) -> str:
    """A term as documents spell it. Anything but one token is left for the watch to refuse."""
    found = tokens(term)
    whole = len(found) == 1 and tokens(f"a{term.strip()}a") == tokens(f"a{found[0]}a")
    return found[0] if whole else term


def _numbers(listed: tuple[str, ...], flag: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, listed))
    except ValueError:
        raise InputError(f"{flag} needs numbers, not {','.join(listed)[:80]!r}") from None
