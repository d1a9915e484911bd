"""Whether a question asks for a chart. Words decide, so that no model call has to."""

import re

from portact_actions.generating.words import fold

_NOUNS = (
    r"charts?|graphs?|plots?|diagrams?|histograms?|(?:bar|line|pie|scatter|box)(?:chart|graph|plot)s?|heat ?maps?"
    r"|visuali[sz]ations?|graphiques?|graphes?|courbes?|camemberts?|nuages? de points"  # English, French
    r"|(?:dia|histo)grammes?|grafic[oa]s?|grafici|(?:dia|histo)gramas?|(?:dia|isto)gramm[ai]"  # Romance
    r"|\w*diagramms?|grafik(?:en)?|schaubild|grafiek(?:en)?|wykres\w*|график\w*|диаграмм\w*"
    r"|图 表|[线状形饼点方绘画] 图|ク \w? ?ラ フ|チ ャ ー ト"
)
_VERBS = (
    r"plott(?:ed|ing)|chart(?:ed|ing)|graph(?:ed|ing|ically)|visuali[sz]\w+|visually|graphiquement|visuellement"
    r"|dessine[rz]?|trace[rz]|dibuja\w*|graficar|disegna|desenhe|zeichne|grafisch"
    r"|as (?:a |an )?(?:bars?|lines?|pie|donut|curve|scatter|picture|image|figure|graphic)"
    r"|(?:en|sous forme de) (?:barres|batons|secteurs)"
)
# These are also nouns, as in "how many draws", so they count only where a request begins.
_ORDER = re.compile(
    r"(?:^|\b(?:please|you|and|then|to|now|me|et|puis) )(?:draw|trace|sketch|illustr[ae]t?e)\b"
)
_ASKED = re.compile(rf"\b(?:{_NOUNS}|{_VERBS})\b")
_NOT_ASKED = re.compile(
    r"\b(?:no|not|without|don t|dont|never|instead of|rather than|sans|pas|aucune?|au lieu|plutot qu|sin|senza"
    r"|sem|ohne|keine?n?)(?: (?:need|want|for|to|an?|any|the|as|in|make|show|de|d|une?|en|besoin))*"
    rf"(?: (?:draw|trace|bar|line|pie|{_NOUNS}|{_VERBS})\b(?: (?:an?|any|the|or|ou|ni))?)+"
    r"|\b(?:cartes?|designers?|romans?) graphiques?|\bplots? (?:of land|size|number|id)\b|\bchart of accounts"
    r"|\b(?:how many|each|per|which) (?:plot|chart)s?\b"
)


def wants_chart(question: str) -> bool:
    sentences = [_NOT_ASKED.sub("-", fold(sentence)) for sentence in re.split("[.,;:!?]", question)]
    return any(_ASKED.search(sentence) or _ORDER.search(sentence) for sentence in sentences)
