"""Python objects in lists, object arrays and object columns keep their types."""

import datetime as dt

import numpy as np
import pandas as pd

from tests._tables.helpers import X, resample


def test_object_arrays_and_lists_keep_numbers_and_text_separate():
    rows = [[float(a), int(10 * b), "ab"[row % 2], None if row % 5 else 1.5] for row, (a, b) in enumerate(X[:200])]
    for container in rows, np.array(rows, object):
        resampled, _, _ = resample(container, np.arange(200) < 20)
        assert type(resampled) is type(container)
        assert [list(row) for row in resampled[:200]] == rows
        assert {tuple(map(type, row[:3])) for row in resampled} == {(float, int, str)}
        assert {row[3] for row in resampled} == {None, 1.5}


def test_lists_preserve_the_type_of_each_column():
    rows = [[2**60 + row, row / 2, row, row % 2 == 0] for row in range(12)]
    resampled, seeds, _ = resample(rows, np.arange(12) < 3, carry=[0])
    assert resampled[:12] == rows
    assert [row[0] for row in resampled[12:]] == [2**60 + int(seed) for seed in seeds]
    assert {tuple(map(type, row)) for row in resampled} == {(int, float, int, bool)}


def test_datetime_objects_preserve_time_of_day_time_zone_and_nanoseconds():
    start = dt.datetime(2020, 1, 1)
    time_zones = [dt.timezone(dt.timedelta(hours=hours)) for hours in (1, 2)]
    columns = {
        "date_first": [start.date(), *(start + dt.timedelta(hours=row) for row in range(1, 12))],
        "aware": [start.replace(hour=row, tzinfo=time_zones[row > 5]) for row in range(12)],
        "nanoseconds": [pd.Timestamp(start) + pd.Timedelta(row, "ns") for row in range(12)],
    }
    resampled, _, _ = resample(pd.DataFrame(columns, dtype=object), np.arange(12) > 7)
    for name, values in columns.items():
        for value in resampled[name][12:]:
            assert values[8] <= value <= values[11]
            assert type(value) is type(values[8])
    assert {value.tzinfo for value in resampled["aware"][12:]} == {time_zones[1]}
