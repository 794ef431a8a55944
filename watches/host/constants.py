"""Every number that decides whether a move pages. Counts are of buckets.

Those marked "tried" are varied by benchmarks/detect/settings.py, which leaves each data set out.
"""

WARM_UP = 200
"""Scoring starts after so many, for each column that had a value in half of them."""
REMEMBERED = 2_880
"""Two days of minutes, kept whole: enough to learn how forty columns vary together."""
DAYS = 28
"""Kept as a summary. Real columns repeat their extremes over weeks, and it shows four Mondays."""

LATELY = 24
"""A sudden change is from the mean of so many. More would lag behind an ordinary trend."""
LASTING = 11
"""A column's level is the median of so many, which no burst of five can move."""

SPREADS = 2.0
"""A limit lies so many standard deviations beyond the record, which chance soon breaks. Tried."""
LASTING_ROOM = 1.33
"""Levels wander, so that their records are broken more often than those of changes. Tried."""
OTHER_SIDE = 0.5
"""A column that has leapt up may well dip: a record counts this much the other way."""
FLOOR = 0.005
"""Of a column's size, added to its limits: less than this matters to nobody."""
FLAT_FLOOR, FLAT_STEPS = 0.04, 30
"""The same for a gauge that has changed fewer times, too few to show how far it ordinarily steps.
Every column has it when hosts are ranked, so that a small change in a still one leads nothing."""
CROWD = 0.2
"""Limits grow by this power of the host's varying columns. With tails that fall as the fifth
power, a wide host then pages falsely no more often than a narrow one. Tried."""
LIGHT = 10.0
"""That spares a column whose limit, after a day, is within so many median changes. Noise: 8.5."""
YOUTH = 0.25
"""Limits start wider by this share, which fades as the square of the history. Real hosts break
the records of their first rows two or three times as often as later ones. Tried."""

STEADY = 4.2
"""A column is steady if 98% of its steps are within so many median steps. Gaussian noise: 3.4."""
WILD = 100.0
"""A steady column never learns a reading that is so many times its typical deviation."""

SLACK = 0.4
"""An hour's usual range, where wider than most, gains this share: no two nights' jobs are alike."""
HABIT = 3.0
"""What a column does at one hour is a habit if it is so many times what it does at most hours."""
FURTHER = 2.0
"""A habit or a dismissed move excuses its like up to so many times as far."""

EXPLAINED = 1.5
"""Changes count together only up to so many times the length of what is unexpected in them."""
TOGETHER = 1.8
"""Columns page together at so many times the length that they reach in most three hours. Tried."""
KNEE = 0.3
"""Of its limit. Past it a change counts by its logarithm: many odd columns outweigh one. Tried."""
NOT_ALONE = 1.15
"""One column falls so many times short of paging that way, however still it has been."""
RARITY = 15.0
"""Gaussian noise passes a level with a chance below e to the minus this."""

UNWELL = 0.65
"""A column that has paged is well only below this score, or noise would page it again."""
CALM_S, CALM_BUCKETS = 3_600, (12, 60)
"""A move ends once its columns have been well for an hour, within these bounds."""
CALMS_TO_SETTLE = 9
"""A level that has gone no further for so many times as long is taken as normal."""
SPREADS_FOR = 60
"""A column that falls ill so soon after a move last grew is part of the same trouble."""

LARGE_FLEET = 10
"""From so many hosts on, a move needs a weight of 2 to page, and twice that for each fourfold."""
HEAVIEST = 64
"""The weight that the largest fleet needs."""
