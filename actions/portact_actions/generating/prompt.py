"""The prompt for writing SQL. The question comes last, so that a server can cache all that is before it."""

from portact_actions.generating.examples import Example
from portact_actions.generating.schema_prompt import SchemaPrompt

Messages = list[dict[str, str]]

_DIALECTS = {
    "duckdb": " for DuckDB",
    "sqlite": " for SQLite",
    "postgresql": " for PostgreSQL",
    "mysql": " for MySQL",
    None: "",
}

_INSTRUCTIONS = """\
You translate questions into SQL{dialect}. Reply with one SELECT statement and nothing else.
Use only the tables of the last message, and spell names and values as they are stored.
Select the columns that tell the rows apart, such as a name or a year. Never draw: select the data.
If no query is needed, or the tables cannot tell, reply with "Answer:" and a short text."""

# Small models follow examples far better than rules. Each shows a common shape of query, in any dialect.
_EXAMPLE_TABLES = """\
CREATE TABLE screenings (
  cinema VARCHAR, -- such as 'Rex', 'Le Palace'
  film_id BIGINT REFERENCES films(film_id),
  year BIGINT, -- 1980 to 2020
  "Seats sold" BIGINT, -- 10 to 9000
);
CREATE TABLE films (
  film_id BIGINT, -- 1 to 80
  title VARCHAR, -- such as 'Alba', 'North Wind'
  genre VARCHAR, -- one of 'Drama', 'Comedy'
  budget DOUBLE, -- 0.5 to 120
  maker VARCHAR REFERENCES studios(code),
);
CREATE TABLE studios (
  code VARCHAR,
  name VARCHAR,
  city VARCHAR,
);"""
_EXAMPLES = {
    "Question: Salut, tu fais quoi ?": "Answer: Je réponds aux questions sur ces données.",
    "Stored values: cinema = 'Rex'\nQuestion: Donne les places vendues au rex depuis 2010, en graphique": (
        """SELECT year, "Seats sold" FROM screenings WHERE cinema = 'Rex' AND year >= 2010 ORDER BY year;"""
    ),
    "Question: Which two films cost the least?": "SELECT title, budget FROM films ORDER BY budget LIMIT 2;",
    "Question: Combien de cinémas différents y avait-il après 1999 ?": (
        "SELECT COUNT(DISTINCT cinema) FROM screenings WHERE year > 1999;"
    ),
    "Stored values: cinema IN ('Lux', 'Odéon')\nQuestion: Compare ODEON and lux in 2005": (
        """SELECT cinema, "Seats sold" FROM screenings WHERE cinema IN ('Lux', 'Odéon') AND year = 2005;"""
    ),
    "Question: Courbe des places du Rex et du Lux de 2001 à 2004": (
        """SELECT cinema, year, "Seats sold" FROM screenings WHERE cinema IN ('Rex', 'Lux') """
        "AND year BETWEEN 2001 AND 2004 ORDER BY year;"
    ),
    "Stored values: cinema = 'Lux'\nQuestion: Quel est le nombre moyen de places au Lux ?": (
        """SELECT AVG("Seats sold") FROM screenings WHERE cinema = 'Lux';"""
    ),
    "Stored values: genre = 'Comedy'\nQuestion: Combien de films sont des comédies ?": (
        "SELECT COUNT(DISTINCT title) FROM films WHERE genre = 'Comedy';"
    ),
    'Quoted names: "Seats sold"\nQuestion: Average seats by genre, as a chart': (
        'SELECT genre, AVG("Seats sold") AS seats FROM screenings JOIN films USING (film_id) GROUP BY genre;'
    ),
    "Stored values: genre = 'Drama'\nQuestion: Quel est le drame le plus coûteux ?": (
        "SELECT title, budget FROM films WHERE genre = 'Drama' ORDER BY budget DESC LIMIT 1;"
    ),
    "Question: Quels sont les trois cinémas qui ont vendu le plus au total ?": (
        'SELECT cinema, SUM("Seats sold") AS seats FROM screenings GROUP BY cinema '
        "ORDER BY seats DESC LIMIT 3;"
    ),
    "Stored values: name = 'Red Kite Ltd'\nQuestion: how many different genres has red kite made": (
        "SELECT COUNT(DISTINCT f.genre) FROM films f JOIN studios s ON f.maker = s.code "
        "WHERE s.name = 'Red Kite Ltd';"
    ),
    "Question: Dans quelle ville est le studio du film le moins cher ?": (
        "SELECT s.city FROM films f JOIN studios s ON f.maker = s.code ORDER BY f.budget LIMIT 1;"
    ),
    "Stored values: title = 'Alba'\nQuestion: which films cost more than alba": (
        "SELECT title FROM films WHERE budget > (SELECT budget FROM films WHERE title = 'Alba');"
    ),
    "Stored values: genre = 'Drama'\nQuestion: Which studios never made a drama?": (
        "SELECT name FROM studios WHERE code NOT IN (SELECT maker FROM films WHERE genre = 'Drama');"
    ),
    "Stored values: cinema = 'Rex'\nQuestion: What studios had a film at the Rex?": (
        "SELECT DISTINCT s.name FROM screenings c JOIN films f ON c.film_id = f.film_id "
        "JOIN studios s ON f.maker = s.code WHERE c.cinema = 'Rex';"
    ),
    "Stored values: genre = 'Comedy'\nQuestion: name of the studio with the most comedies": (
        "SELECT s.name, COUNT(*) AS films FROM films f JOIN studios s ON f.maker = s.code "
        "WHERE f.genre = 'Comedy' GROUP BY s.name ORDER BY films DESC LIMIT 1;"
    ),
}


def messages(
    schema_prompt: SchemaPrompt, metadata: str, verified: list[Example], advice: list[str]
) -> Messages:
    """The messages that ask for a query: instructions, examples, the tables, `advice` and the question."""
    turns = [{"role": "system", "content": _INSTRUCTIONS.format(dialect=_DIALECTS[schema_prompt.dialect])}]
    for number, (asked, sql) in enumerate(_EXAMPLES.items()):
        turns.append({"role": "user", "content": asked if number else f"{_EXAMPLE_TABLES}\n\n{asked}"})
        turns.append({"role": "assistant", "content": sql})
    tables = (
        "\n".join(filter(None, [schema_prompt.schema(), metadata]))
        or "Use the tables that the question names."
    )
    known = [f"Verified example: {example.question}\n{example.sql}" for example in verified]
    facts = [*schema_prompt.context(), *known, *schema_prompt.hints(), *advice]
    last = "\n".join([tables, "", *facts, f"Question: {schema_prompt.question}"])
    return [*turns, {"role": "user", "content": last}]


def retry_advice(reply: str, fault: str | None, warning: str | None) -> list[str]:
    """What a second prompt says of the first reply. Asked to fix its own reply, a small model repeats it.

    Only an error needs the query beside it to be understood.
    """
    shown = [f"Wrong query: {reply}"] if fault and reply else []
    return [*shown, f"Avoid this mistake: {fault or warning}"]
