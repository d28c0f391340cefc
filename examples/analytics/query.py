"""Runs SQL on the Parquet files, which it knows as the table `events`, and prints a JSON array per row."""

import argparse
import glob
import json

import duckdb

EVENTS_BY_DAY = """
    SELECT strftime(recorded_on, '%Y-%m-%d') AS day, type, count(*), count(DISTINCT customer)
    FROM events GROUP BY ALL ORDER BY ALL
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("sql", nargs="?", default=EVENTS_BY_DAY, help="by default, events and customers by day")
    arguments = parser.parse_args()

    database = duckdb.connect()
    try:
        database.read_parquet(f"{glob.escape(arguments.folder)}/*.parquet").create_view("events")
        rows = database.execute(arguments.sql).fetchall()
    except duckdb.Error as error:
        parser.exit(2, f"error: {error}\n")
    for row in rows:
        print(json.dumps(row, default=str))


if __name__ == "__main__":
    main()
