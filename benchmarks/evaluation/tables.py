"""The evaluation's databases: Gapminder's table, made-up ones drawn from a fixed seed, and two real ones."""

import csv
from collections.abc import Iterator
from datetime import date, timedelta
from importlib.metadata import files
from pathlib import Path
from random import Random

from benchmarks.evaluation.real_databases import COLUMNS, open_real_database
from portact_actions import SQLExecutor

Rows = Iterator[tuple[object, ...]]

PRODUCTS = [
    (1, "Desk lamp", "Lighting", 34.5),
    (2, "Floor lamp", "Lighting", 89.0),
    (3, "Oak table", "Furniture", 420.0),
    (4, "Office chair", "Furniture", 159.9),
    (5, "Bookshelf", "Furniture", 112.0),
    (6, "Kettle", "Kitchen", 27.9),
    (7, "Frying pan", "Kitchen", 41.0),
    (8, "Wool rug", "Textiles", 205.0),
]


def products(random: Random) -> Rows:
    yield "product_id", "product", "category", "unit_price"
    yield from PRODUCTS


def orders(random: Random) -> Rows:
    yield "order_id", "order_date", "customer", "city", "product_id", "quantity", "amount", "status"
    cities = ["Montréal", "São Paulo", "Zürich", "Dakar", "Osaka", "Leeds"]
    for number in range(1, 401):
        day = date(2023, 1, 1) + timedelta(random.randrange(731))
        (product, _, _, price), quantity = random.choice(PRODUCTS), random.randint(1, 9)
        status = random.choices(["delivered", "pending", "cancelled"], [7, 2, 1])[0]
        customer, amount = f"Client {random.randint(1, 40):02}", round(price * quantity, 2)
        yield number, day, customer, random.choice(cities), product, quantity, amount, status


def personnel(random: Random) -> Rows:
    yield "Matricule", "Service", "Ville", "Salaire annuel", "Année d'embauche"
    services = ["Comptabilité", "Ingénierie", "Ventes", "Ressources humaines"]
    cities = ["Orléans", "Besançon", "Lyon", "Saint-Étienne"]
    for number, salary in enumerate(random.sample(range(28_000, 90_000, 50), 120), 1):
        yield (
            f"M{number:03}",
            random.choice(services),
            random.choice(cities),
            salary,
            random.randint(2005, 2024),
        )


def flights(random: Random) -> Rows:
    yield "Flight", "Airline", "Destination", "Delay (min)", "Passengers"
    airlines = ["Nordwing", "Air Sahel", "BlueGull", "Andes Express"]
    places = ["Reykjavík", "Abidjan", "Kraków", "Lima", "Hanoi"]
    for number, delay in enumerate(random.sample(range(240), 150), 100):
        yield f"F{number}", random.choice(airlines), random.choice(places), delay, random.randint(40, 300)


def recoltes(random: Random) -> Rows:
    yield "region", "culture", "annee", "tonnes"
    for region in ["Bretagne", "Île-de-France", "Occitanie", "Grand Est"]:
        for crop in ["blé", "maïs", "orge"]:
            for year in range(2015, 2024):
                yield region, crop, year, random.randint(1_000, 90_000)


# Unrelated tables share a database, so that the model has to pick the right one.
DATABASES: dict[str, dict[str, str | None]] = {
    "office": {
        "gapminder": "Life expectancy, population and GDP per head, by country, every five years",
        "personnel": "Les salariés de l'entreprise, un par ligne",
    },
    "shop": {"orders": "One row per order; amount is in euros", "products": None},
    "misc": {"flights": None, "recoltes": "Récoltes par région, culture et année"},
}
_MADE = {make.__name__: make for make in (products, orders, personnel, flights, recoltes)}


def open_database(name: str, folder: Path) -> SQLExecutor:
    if name in COLUMNS:
        return open_real_database(name, folder)
    executor = SQLExecutor()
    for table, description in DATABASES[name].items():
        executor.add_table(table, _file(table, folder), description)
    return executor


def _file(table: str, folder: Path) -> Path:
    if table == "gapminder":  # Importing the package fails, so its file is found through its metadata.
        return next(Path(file.locate()) for file in files(table) or () if file.suffix == ".csv")
    path = folder / f"{table}.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(_MADE[table](Random(table)))
    return path
