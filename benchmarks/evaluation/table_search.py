"""How often the prompt shows the right tables of 150: `python -m benchmarks.evaluation.table_search`.

No model is called. The questions, which never spell a table's name, and their tables are model-labelled.
"""

import argparse
from datetime import date
from itertools import product

from portact.search.embeddings import Embed
from portact_actions.generating.joins import with_evident_keys
from portact_actions.generating.relevance import TableRanker
from portact_actions.generating.schema_prompt import SchemaPrompt
from portact_actions.sql.schema import Column, Table

SHOP = {
    "customers": "first_name last_name city country signed_up",
    "orders": "customer_id store_id placed_on status total_amount",
    "order_items": "order_id product_id quantity unit_price discount",
    "products": "category_id supplier_id title price weight colour",
    "categories": "label",
    "suppliers": "company country lead_days",
    "stores": "city surface opened_on",
    "employees": "store_id full_name salary hired_on",
    "shipments": "order_id carrier sent_on delivered_on",
    "refunds": "order_id reason amount",
    "reviews": "product_id stars body",
    "invoices": "customer_id due_on paid_on amount",
    "tickets": "customer_id priority opened_on closed_on",
    "vehicles": "plate mileage fuel",
    "campaigns": "channel budget clicks",
}
AREAS = "legal security facility research treasury training network archive compliance"
KINDS = "policies events documents tasks approvals contacts metrics requests assets schedules notes budgets "
KINDS += "incidents vendors reports"
QUESTIONS = [
    ("Which buyers spent the most?", "Quels acheteurs ont le plus dépensé ?", "customers orders"),
    ("Which articles sold the most units?", "Quels articles se vendent le plus ?", "products order_items"),
    ("What does our staff earn on average?", "Quel est le salaire moyen du personnel ?", "employees"),
    ("Which carrier is slowest?", "Quel transporteur est le plus lent ?", "shipments"),
    ("Why do people get their money back?", "Pour quelles raisons rembourse-t-on ?", "refunds"),
    ("Which goods get the fewest stars?", "Quels articles sont les moins bien notés ?", "reviews products"),
    ("Which bills are overdue?", "Quelles factures sont en retard ?", "invoices"),
    ("Revenue of each shop", "Chiffre d'affaires de chaque magasin", "stores orders"),
    ("Which van has been driven furthest?", "Quel camion a le plus roulé ?", "vehicles"),
    ("Which ads were clicked most?", "Quelles publicités ont eu le plus de clics ?", "campaigns"),
]
HELD_OUT = [
    ("Where do our shoppers live?", "Où habitent nos clients ?", "customers"),
    ("Who delivers our stock fastest?", "Quel fournisseur livre le plus vite ?", "suppliers"),
    ("How many purchases were cancelled?", "Combien de commandes ont été annulées ?", "orders"),
    ("The heaviest thing that we sell", "L'objet le plus lourd que nous vendons", "products"),
    (
        "How long do complaints stay open?",
        "Combien de temps une réclamation reste-t-elle ouverte ?",
        "tickets",
    ),
    ("Headcount of each branch", "Effectif de chaque boutique", "employees stores"),
    ("Parcels that never arrived", "Les colis jamais arrivés", "shipments"),
    ("Sales by department", "Ventes par rayon", "categories products order_items"),
    ("How many cars run on diesel?", "Combien de voitures roulent au gazole ?", "vehicles"),
    ("What did marketing cost?", "Combien a coûté le marketing ?", "campaigns"),
]


def _table(name: str, columns: str) -> Table:
    names = ["id", *columns.split(), "created_at", "updated_at"]
    return Table(name, None, tuple(Column(column, "VARCHAR(255)") for column in names))


def _embedding() -> Embed | None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evaluation.table_search")
    parser.add_argument("--embed", metavar="MODEL", help="a model for sentence-transformers, if installed")
    if (name := parser.parse_args().embed) is None:
        return None
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name).encode


def main() -> None:
    """Print the count for each language."""
    usual = "title owner status amount priority country due_on reference employee_id"
    others = [_table(f"{area}_{kind}", usual) for area in AREAS.split() for kind in KINDS.split()]
    shop = [_table(name, columns) for name, columns in SHOP.items()]
    tables = with_evident_keys(sorted(shop + others, key=lambda table: table.name))
    ranker = TableRanker(_embedding())
    for (label, cases), index in product((("development", QUESTIONS), ("held out", HELD_OUT)), (0, 1)):
        right = 0
        for case in cases:
            ranked, concerned = ranker.rank(tables, case[index])
            shown = SchemaPrompt(case[index], ranked, {}, "duckdb", concerned, date.today()).shown()
            right += set(case[2].split()) <= {table.name for table in shown}
        print(f"{label}, {('English', 'French')[index]}: {right} of {len(cases)}")


if __name__ == "__main__":
    main()
