"""Units that are written beside each value, as in `12 ms` or `40%`."""

import unicodedata

_DECIMAL = {"n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0, "h": 1e2, "k": 1e3}
_DECIMAL |= {"M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_DATA = {prefix: size for prefix, size in _DECIMAL.items() if size == 1 or size >= 1e3}
_DATA |= {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTP", 1)}
_SIZES = {
    **{
        prefix + base: (base, size)
        for base in ("s", "Hz", "W", "Wh", "V", "A", "J", "Pa", "m", "g")
        for prefix, size in _DECIMAL.items()
    },
    **{
        prefix + base + per: (f"B{per and '/s'}", size * bits / 8)
        for base, bits in (("B", 8), ("b", 1), ("bit", 1))
        for per in ("", "/s", "ps")
        for prefix, size in _DATA.items()
    },
    **{prefix: ("B", size) for prefix, size in _DATA.items() if prefix.endswith("i")},
    **dict.fromkeys(("sec", "secs", "second", "seconds"), ("s", 1.0)),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), ("s", 60.0)),
    **dict.fromkeys(("h", "hr", "hour", "hours"), ("s", 3_600.0)),
    **dict.fromkeys(("d", "day", "days"), ("s", 86_400.0)),
}
"""Each unit's quantity and size. KB is not among them: it may be 1,000 bytes or 1,024."""
KNOWN = {*_SIZES, "C", "F", "K", "KB", "KB/s", "dB", "dBm", "rpm", "ppm", "bar", "deg", "rad"}
KNOWN |= {"lx", "lux", "px", "psi", "ppb", "mph", "km/h", "m/s", "pps", "qps", "rps", "mAh", "VA"}


def factor(unit: str, target: str) -> float | None:
    """What turns a value in `unit` into one in `target`, if anything does.

    >>> factor("GiB", "MiB"), factor("°F", "°C")
    (1024.0, None)
    """
    target = unicodedata.normalize("NFKC", target)
    quantity, size = _SIZES.get(unit, (f" {unit}", 1.0))
    wanted, wanted_size = _SIZES.get(target, (f" {target}", 1.0))
    return size / wanted_size if quantity == wanted else None
