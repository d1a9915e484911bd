"""Whether a question asks for a chart. Its words decide, so that no model call has to."""

import re

from portact_actions.words import fold

# All of these are matched against folded text: lower case, with no accents or punctuation.
_ENGLISH = (
    r"(?:bar|line|pie|scatter|box)?(?:chart|graph|plot)s?|plott(?:ed|ing)|(?:chart|graph)(?:ed|ing)|diagrams?"
    r"|histograms?|heat ?maps?|graphical(?:ly)?|visual(?:ly)?|visuali[sz]\w+"
    r"|as (?:an? )?(?:bars?|lines?|pie|donut|curve|scatter|picture|image|figure|graphic)"
    r"|stacked (?:bars?|columns|areas?)|stack (?:it|them)|(?:pie|donut|doughnut|scatter) of"
)
_FRENCH = (
    r"graphiques?|graphiquement|graphes?|courbes?|camemberts?|nuages? de points|(?:dia|histo)grammes?"
    r"|visuellement|dessine[rz]?|trace[rz]|(?:en|sous forme de) (?:barres|batons|secteurs)"
    r"|(?:barres|aires) empilees"
)
_OTHERS = (
    r"grafic(?:[oa]s?|i|ar)|(?:dia|histo)gramas?|(?:dia|isto)gramm[ai]|dibuja\w*|disegna|desenhe"
    r"|\w*diagramm|grafik|grafisch|schaubild|zeichne|grafiek|wykres\w*|график\w*|диаграмм\w*"
    r"|图 表|[线状形饼点方绘画] 图|ク ラ フ"
)
_CHART = f"{_ENGLISH}|{_FRENCH}|{_OTHERS}"
# These are also nouns, as in "how many games ended in a draw", so they count only where a request begins.
_ORDER = r"(?:^|\b(?:please|you|and|then|to|now|et|puis) )(?:draw|trace|sketch|illustrate|illustre)"
_NEGATED = (
    r"(?:no|not|without|don t|dont|never|instead of|rather than|sans|pas|aucune?|au lieu|plutot qu|sin|senza"
    r"|sem|ohne|keine?n?)(?: (?:need|want|for|to|an?|any|the|as|in|make|show|de|d|une?|en|besoin|faire))*"
    rf"(?: (?:draw|bar|line|pie|{_CHART})\b(?: (?:an?|any|the|or|ou|ni)\b)*)+"
    rf"|ne (?:{_CHART}|trace) pas(?: (?:de|une?) (?:{_CHART}))?"
)
_OTHER_SENSES = (
    r"(?:cartes?|romans?) graphiques?|plots? (?:of land|size|number|id)|charts? (?:of accounts|position)"
    r"|(?:how many|each|per|which) (?:plot|chart)s?|visual (?:arts?|effects|studio)"
    r"|(?:pie|donut|doughnut) of the (?:day|week|month|year)"
)
_ASKED = re.compile(rf"(?:\b(?:{_CHART})|{_ORDER})\b")
_NOT_ASKED = re.compile(rf"\b(?:{_NEGATED}|{_OTHER_SENSES})\b")


def wants_chart(question: str) -> bool:
    """Whether the question asks for a chart, in any of the languages listed above."""
    clauses = re.split("[.,;:!?]", question)
    return any(_ASKED.search(_NOT_ASKED.sub("-", fold(clause))) for clause in clauses)
