"""Writes synthetic taxi trips with the 18 columns of the January 2009 file. Needs NumPy and PyArrow.

Usage: make_sample.py FILE ROWS
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SECONDS_IN_JANUARY = 31 * 24 * 3600
NOTICE = "Synthetic data: random values in the shape of NYC TLC yellow taxi trips. No trip is real."


def trips(rows: int) -> pa.Table:
    random = np.random.default_rng(2009)
    pickup = np.datetime64("2009-01-01T00:00:00") + random.integers(0, SECONDS_IN_JANUARY, rows)
    miles = random.gamma(1.6, 1.6, rows).round(2)
    dropoff = pickup + (120 + miles * 220).astype(int)
    fare = (2.5 + miles * 2.5).round(1)
    by_card = random.random(rows) < 0.22
    surcharge = random.choice([0.0, 0.5, 1.0], rows, p=[0.7, 0.2, 0.1])
    tip = np.where(by_card, fare * 0.18, 0).round(2)
    tolls = np.where(random.random(rows) < 0.03, 4.15, 0)
    missing = pa.nulls(rows, pa.float64())
    return pa.table(
        {
            "vendor_name": random.choice(["VTS", "CMT", "DDS"], rows, p=[0.48, 0.45, 0.07]),
            "Trip_Pickup_DateTime": pa.array(pickup).cast(pa.string()),
            "Trip_Dropoff_DateTime": pa.array(dropoff).cast(pa.string()),
            "Passenger_Count": random.choice([1, 2, 3, 4, 5], rows, p=[0.66, 0.17, 0.05, 0.03, 0.09]),
            "Trip_Distance": miles,
            "Start_Lon": random.normal(-73.98, 0.02, rows).round(6),
            "Start_Lat": random.normal(40.75, 0.02, rows).round(6),
            "Rate_Code": missing,
            "store_and_forward": missing,
            "End_Lon": random.normal(-73.98, 0.03, rows).round(6),
            "End_Lat": random.normal(40.75, 0.03, rows).round(6),
            "Payment_Type": np.where(by_card, "Credit", "CASH"),
            "Fare_Amt": fare,
            "surcharge": surcharge,
            "mta_tax": missing,
            "Tip_Amt": tip,
            "Tolls_Amt": tolls,
            "Total_Amt": (fare + surcharge + tip + tolls).round(2),
        },
        metadata={"notice": NOTICE},
    )


if __name__ == "__main__":
    path, count = sys.argv[1], int(sys.argv[2])
    # One row group is the hardest case for a reader's memory.
    pq.write_table(trips(count), path, row_group_size=count)
