"""Rows whose label says that they repeat other rows. They are found even where the figures do not add up."""

from __future__ import annotations

import re
from collections.abc import Iterator

from portact_actions.sql.schema import literal, quote
from portact_actions.tables.figures import Figures, Label, Totals

TOTAL = (
    r"(?:grand |sub[- ]?|sous-)?(?:total[se]?|totaux|totaal|sum|somme|summe|gesamt|итого|合计|合計)"
    r"(?: g[ée]n[ée]ral)? ?:?"
)
# These labels are reported, but never reason enough to leave a row out.
_ANY_TOTAL = (
    f"{TOTAL}|insgesamt|zusammen|(?:zwischen|gesamt)summe|totalt|i alt|summa|yhteensä|razem|ogółem|celkem"
    "|összesen|toplam|ukupno|σύνολο|всего|总计|小计|総数|小計|합계|both sexes|all ages|_t"
)
IN_LABEL = re.compile(rf"\b(?:{_ANY_TOTAL})(?!\w)", re.IGNORECASE)
# These may also be ordinary values, so their place in the table has to agree.
_EVERYONE = (
    "all(?: (?:persons|people|items|industries|categories|regions|countries|sectors|households|groups))?"
    "|overall|alle|ensemble|tous|toutes|tutti|todos|todas|ambos (?:os )?sexos|beide geschlechter"
)
_UNION = r"e[ua]-?[12]\d(?:[_ ].*)?|(?:european union|euro area|union européenne|zone euro)(?: [-(–].*)?"  # noqa: RUF001
_WORLD = "world|monde|welt|mundo"
_PART = r"(?:of which|darunter|davon|dont|di cui|waarvan|varav|heraf|w tym|в том числе)[ :].*"
_BALANCE = (
    "(?:opening|closing|beginning|ending|previous) balance|balance (?:brought|carried) forward"
    "|(?:anfangs|end|schluss|begin|eind)saldo|(?:alter|neuer) kontostand|(?:ancien|nouveau) solde"
    "|sald[eo] (?:ini[tcz]iale?|finale?|anterior)|solde (?:initial|final)"
)
_KNOWN = "(?i)" + "|".join([_ANY_TOTAL, _EVERYONE, _UNION, _WORLD, _PART, _BALANCE])
# From the longest to the shortest.
_PERIODS = (
    r"(?:19|20)\d\d",
    r"(?:19|20)\d\d[- ]?[QT][1-4]",
    r"(?:19|20)\d\d(?:[- ]?M\d\d|-0[1-9]|-1[0-2]| [A-Za-z]{3})",
)
_MOST_KNOWN = 1000


class KnownLabels:
    """The labels of the table that may mark a total. Each column is read once."""

    def __init__(self, figures: Figures) -> None:
        self._figures = figures
        self._found = {}
        for label in figures.labels:
            rest = f"AND regexp_full_match({label.sql}, {literal(_KNOWN)}) ORDER BY 1 LIMIT {_MOST_KNOWN}"
            self._found[label] = [value for (value,) in figures.select(f"DISTINCT {label.sql}", rest)]

    def plain_totals(self) -> str | None:
        """The SQL condition for rows labelled just "Total", or `None` if there are none."""
        conditions = [label.totals(values).condition for label, values in self._fitting(TOTAL)]
        return " OR ".join(conditions) or None

    def totals(self) -> Iterator[Totals]:
        """Rows with a word for a total in some language."""
        for label, values in self._left(_ANY_TOTAL):
            yield label.totals(values, "may add up")

    def aggregates(self) -> Iterator[Totals]:
        """Rows such as "All" or "EU27", whose figures may be rates, or whose parts may be missing."""
        pattern = _EVERYONE if self.world() else f"{_EVERYONE}|{_UNION}"
        for label, values in self._left(pattern):
            if any(self._stands_for_others(label, value) for value in values):
                yield label.totals(values, "may add up")

    def world(self) -> Totals | None:
        """The rows of the whole world. Its regions come with it, and nothing tells them from countries."""
        return next((label.totals(values) for label, values in self._fitting(_WORLD)), None)

    def balances(self) -> Iterator[Totals]:
        """A statement's opening and closing balances, unless they have a column of their own."""
        if not any(re.search("balance|sald[eo]|solde|stand", n.lower()) for n in self._figures.numbers):
            for label, values in self._left(_BALANCE):
                yield label.totals(values, "are balances, which add up")

    def parts(self) -> Iterator[Totals]:
        """Rows such as "of which wages", unless the row above them was already taken for their sum."""
        figures = self._figures
        for label, values in self._left(_PART):
            totals = label.totals(values, "are part of")
            above = f"rowid - 1 IN (SELECT rowid FROM t WHERE NOT ({figures.remaining}))"
            if not figures.select("1", f"AND {totals.condition} AND {above} LIMIT 1"):
                yield totals

    def _fitting(self, pattern: str) -> Iterator[tuple[Label, list[str]]]:
        for label, found in self._found.items():
            if values := [value for value in found if re.fullmatch(pattern, value, re.IGNORECASE)]:
                yield label, values

    def _left(self, pattern: str) -> Iterator[tuple[Label, list[str]]]:
        for label, values in self._fitting(pattern):
            if self._figures.select("1", f"AND {label.totals(values).condition} LIMIT 1"):
                yield label, values

    def _stands_for_others(self, label: Label, value: str) -> bool:
        """Whether it comes once in each group of rows, such as each year, or once as the largest of all."""
        figures, own = self._figures, label.totals([value]).condition
        measure = quote(figures.measures[0])
        for grouping in figures.groupings(label, own, measure):
            groups = figures.select(
                f"count_if({own}) = 1 AND count(*) > 2, arg_max({own}, {measure})",
                f"GROUP BY {grouping} HAVING bool_or({own}) LIMIT {_MOST_KNOWN}",
            )
            fitting = [is_largest for is_once, is_largest in groups if is_once]
            if 2 * len(fitting) > len(groups) and (len(fitting) > 2 or all(fitting)):
                return True
        return False


def find_largest(figures: Figures) -> Iterator[Totals]:
    """The largest row, if it has a label such as "Total, all industries". Its parts may be missing."""
    for name in figures.texts:
        known = set(figures.sample[name]) - {None}
        alike = [text for text in known if IN_LABEL.search(text)]
        if len(alike) != 1 or len(known) < 3 or len(alike[0]) >= 40:
            continue
        if figures.select(f"arg_max({quote(name)}, {quote(figures.measures[0])})") == [(alike[0],)]:
            yield Label(name, quote(name)).totals(alike, "may add up")


def find_longer_periods(figures: Figures) -> Iterator[Totals]:
    """Years or quarters in one column with their months, as in the time series of the ONS."""
    for name in figures.texts:
        if not all(re.fullmatch("|".join(_PERIODS), text) for text in figures.sample[name] if text):
            continue
        periods = [text for (text,) in figures.select(f"DISTINCT {quote(name)}", "ORDER BY 1") if text]
        by_length = [[text for text in periods if re.fullmatch(pattern, text)] for pattern in _PERIODS]
        if len(lengths := [texts for texts in by_length if texts]) < 2:
            continue
        years = {text[:4] for text in lengths[-1]}
        longer = [text for texts in lengths[:-1] for text in texts if text[:4] in years]
        # Among years, 2010-11 is more likely a financial year than a month.
        if longer and len(lengths[-1]) > len(years):
            yield Label(name, quote(name)).totals(longer, "cover the same time as")
