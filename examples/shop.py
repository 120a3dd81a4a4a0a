"""Write the tables that the manual's examples use into the current folder. The shop and its customers are made up."""

import csv
import random
from pathlib import Path

KINDS = [(10, 9, 300), (45, 3, 120), (170, 1, 60)]  # typical days since a purchase, orders, and an order's value
draw = random.Random(0)


def customer(number):
    days, orders, value = (typical * draw.lognormvariate(0, 0.35) for typical in draw.choice(KINDS))
    orders = max(1, round(orders))
    return {
        "customer_id": f"C{10_000 + number}",
        "recency": round(days),
        "frequency": orders,
        "spend": round(orders * value, 2),
    }


def email(id_):
    return f"{id_.lower()}@example.com"


def write(name, rows):
    with open(name, "x", newline="") as file:  # it never replaces a file of yours
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


customers = [customer(number) for number in range(1, 601)]
today = [row | {"recency": row["recency"] + 1} for row in customers] + [customer(number) for number in (601, 602)]
requests = ["C10004", "C10005"]

write("customers.csv", customers)
write("customers-today.csv", today)
write("remaining.csv", [row for row in today if row["customer_id"] not in requests])
write("prospects.csv", [customer(number) for number in range(701, 721)])
history = [row | {"churned": int(draw.random() < row["recency"] / 200)} for row in customers]
write("history.csv", history)
write("value.csv", [row | {"next_year": round(row["spend"] * draw.uniform(0.4, 1.2), 2)} for row in customers])
write("history-with-visits.csv", [row | {"visits": row["frequency"] + draw.randrange(9)} for row in history])
write("contacts.csv", [{"customer_id": row["customer_id"], "email": email(row["customer_id"])} for row in today])
Path("parts").mkdir()
write("parts/1.csv", customers[:300])
write("parts/2.csv", customers[300:])
with open("today.txt", "x") as file:
    print(*map(email, [*requests, "stranger"]), sep="\n", file=file)

AISLES = [
    "mug teapot tray tea kettle strainer cosy jug",
    "spade seeds gloves hose trowel twine rake pot",
    "pen ink notebook ruler stamp folder clip easel",
]
purchases = []
for row in customers:
    aisle = draw.choice(AISLES).split()
    for product in draw.choices(aisle, range(8, 0, -1), k=4) + [f"{draw.randrange(200):03}" for _ in range(2)]:
        purchases.append({"customer_id": row["customer_id"], "product": product, "quantity": draw.choice([1, 1, 2])})
purchases += [row | {"quantity": -row["quantity"]} for row in purchases[::50]]  # returns
write("purchases.csv", purchases)
