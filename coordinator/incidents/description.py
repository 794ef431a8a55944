"""What an incident says of its conditions: a sentence, its hosts worst first, and its columns."""

from collections.abc import Sequence

from eigenwatch.coordinator.incidents.grouping import Calls, Suspicion, suspicions
from eigenwatch.coordinator.incidents.rows import Entry, Row
from eigenwatch.protocol.conditions import NAMED, Condition, account_for, foremost
from eigenwatch.protocol.events import ColumnShare, NodeShare
from eigenwatch.protocol.incidents import MOST_HOSTS, Episode, IllHost, Incident, alertname_of
from eigenwatch.system.phrases import listed

_SENTENCES = 2


def ranked(row: Row, calls: Calls) -> list[tuple[Condition, Suspicion]]:
    """What a reader should see first: that which nobody has dealt with, and the likeliest cause."""
    lasting = row.lasting() or list(row.entries.values())
    suspected = zip(lasting, suspicions([e.condition for e in lasting], calls), strict=True)
    all_muted = all(entry.muted for entry in lasting)
    shown = [(entry, why) for entry, why in suspected if all_muted or not entry.muted]
    several = len({entry.condition.node for entry, _ in shown} - {""}) > 1

    def place(one: tuple[Entry, Suspicion]) -> tuple[bool, bool, Suspicion]:
        # The hosts' account is the sharper, unless one host alone speaks of a fleet's move.
        return not one[0].acknowledged, bool(one[0].condition.node) == several, one[1]

    return [(entry.condition, why) for entry, why in sorted(shown, key=place, reverse=True)]


def describe(row: Row, members: int, calls: Calls) -> tuple[Incident, Condition]:
    """Its severity is the worst so far, and its priority never falls. Gives its lead too."""
    state, order, lasting = row.state, ranked(row, calls), row.lasting()
    conditions = [condition for condition, _ in order]
    lead, every = conditions[0], [entry.condition for entry in row.entries.values()]
    hosts: dict[str, float] = {}
    for condition, why in (one for one in order if one[0].node):
        hosts.setdefault(condition.node, why.strength)
    cause = lead.cause or lead.kind
    if alertname_of(cause) != state.alertname:  # receivers pair an ending with its beginning
        cause = state.cause
    told_as = next((c.event for c in conditions if (c.cause or c.kind) == cause), None)
    is_verdict = told_as and told_as["event"] == "verdict"
    urgent = any(c.urgent for c in every) or len(hosts) > max(members / 2, 1)
    ends = [condition.ended for condition in every]
    episodes = (Episode(c.node, c.episode) for c in every if c.node and c.span is not None)
    ill = sorted({condition.column for condition in conditions})
    rows_left = [condition.calm_rows_left for condition in conditions]
    described = state.replace(
        watch=lead.watch,
        cause=cause,
        condition=None if lead.kind in (cause, "moved") else lead.kind,
        severity=max(state.severity, *(condition.severity for condition in every)),
        priority="high" if urgent else state.priority or "low",
        text=_text(conditions) + _why_first(lead, order[0][1].callers),
        columns=_columns([condition for condition in conditions if condition.node == lead.node]),
        ill_columns=ill if all(ill) else [],
        correlations=lead.correlations,
        nodes=_shares(hosts) if lead.node else lead.nodes,
        node_count=len(hosts) if lead.node else None,
        callers=order[0][1].callers[:MOST_HOSTS],
        episodes=list(dict.fromkeys(episodes)),
        began=min(filter(None, (state.began, *(c.began for c in every))), default=None),
        began_row=lead.began_row,
        ended=max(filter(None, ends)) if all(ends) else None,
        closes_in_rows=max(rows_left) if lasting and all(rows_left) else None,
        shares_rows=any(condition.shares_rows for condition in every),
        verdict=told_as if is_verdict else state.verdict,
        body=None if is_verdict else told_as,
        muted=all(entry.muted for entry in lasting) if lasting else state.muted,
        acknowledged=_is_acknowledged(lasting) if lasting else state.acknowledged,
    )
    return described, lead


def ill_hosts(row: Row) -> list[IllHost]:
    """The worst first. A host's own account replaces what the pooled rows say of it."""
    parts: dict[str, list[Entry]] = {}
    for entry in sorted(row.entries.values(), key=lambda entry: -entry.condition.severity):
        node, nodes = entry.condition.node, entry.condition.nodes
        for name in [node] if node else foremost(nodes) * account_for(foremost(nodes), nodes):
            parts.setdefault(name, []).append(entry)
    return [_ill_host(n, [e for e in own if e.condition.node] or own) for n, own in parts.items()]


def _ill_host(name: str, entries: Sequence[Entry]) -> IllHost:
    own, over = [e.condition for e in entries], all(e.state == "cleared" for e in entries)
    return IllHost(
        name,
        own[0].kind,
        round(own[0].severity, 3),
        list(dict.fromkeys(c.column for c in own if c.column))[:NAMED],
        not own[0].node,
        over,
        min((c.began for c in own if c.began), default=None),
        min((c.began_row for c in own if c.began_row), default=None),
        max(c.ended or "" for c in own) if all(c.ended for c in own) else None,
        max(c.ended_row or 0 for c in own) if all(c.ended_row for c in own) else None,
    )


def _why_first(lead: Condition, callers: list[str]) -> str:
    verb = "call" if callers[1:] else "calls"
    return f"; {lead.node} first; {listed(callers)} {verb} it" * bool(callers)


def _is_acknowledged(lasting: Sequence[Entry]) -> bool:
    return any(e.acknowledged for e in lasting) and all(e.acknowledged or e.muted for e in lasting)


def _text(conditions: Sequence[Condition]) -> str:
    """A sentence for each kind that hosts have, and for each thing said of the pooled rows."""
    groups: dict[str, list[Condition]] = {}
    for condition in conditions:
        subject = condition.kind if condition.node else condition.text
        groups.setdefault(subject, []).append(condition)
    sentences = [_sentence(group) for group in list(groups.values())[:_SENTENCES]]
    more = len(groups) - len(sentences)
    return "; ".join(sentences) + f"; and {more} more" * bool(more)


def _sentence(group: Sequence[Condition]) -> str:
    first = group[0]
    if not first.node:
        return first.text
    hosts = list(dict.fromkeys(condition.node for condition in group))
    columns = list(dict.fromkeys(condition.column for condition in group if condition.column))
    predicate = (first.plural or first.text) if hosts[1:] else first.text
    return f"{listed(hosts)} {predicate}" + f" in {listed(columns)}" * bool(columns)


def _columns(conditions: Sequence[Condition]) -> list[ColumnShare]:
    """Those that are ill come first."""
    ill = [c for one in conditions for c in one.columns if c.name == one.column]
    by_name = {column.name: column for column in ill}
    by_name |= {c.name: c for c in conditions[0].columns if c.name not in by_name}
    return list(by_name.values())[:NAMED]


def _shares(severities: dict[str, float]) -> list[NodeShare]:
    total = sum(severities.values())
    return [
        NodeShare(name, severity / total if total else 1 / len(severities))
        for name, severity in list(severities.items())[:MOST_HOSTS]
    ]
