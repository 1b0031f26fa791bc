from datetime import date, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceflow import InputError
from faceflow.datasets.dates import parse_dates
from faceflow.datasets.problems import Problems


def parsed(cells, order=None):
    problems = Problems("faces.csv")
    dates = parse_dates(np.array(cells, dtype=object), np.arange(len(cells)) + 2, order, problems)
    problems.refuse()
    return dates.tolist()


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-02", "2024/3/2", "2024.03.02", "20240302", "02.03.2024", "2. 3. 2024", "2.3.24", "2024年3月2日"),
        *("2 Mar 2024", "March 2, 2024", "02-Mar-24", "Sat, 2nd March 2024", "2024-Mar-02", "45353", "1709337600"),
    ],
)
def test_spellings_of_one_day(cell):
    assert parsed([cell, ""]) == [datetime(2024, 3, 2), None]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-22T18:00", "2024-03-22 20:00:00+02:00", "2024-03-22T18:00:00.000Z", "2024:03:22 18:00:00"),
        *("3/22/2024 6:00 PM", "22/03/2024, 18:00", "2024-03-22 18:00:00 UTC", "45373,75", "22 Mar 2024 18:00"),
    ],
)
def test_spellings_of_one_moment(cell):
    assert parsed([cell]) == [datetime(2024, 3, 22, 18)]


def test_a_year_or_month_alone_is_its_first_day():
    assert parsed(["1994", "1994-05", "May 1994", "05/1994"]) == [datetime(1994, 1, 1)] + [datetime(1994, 5, 1)] * 3


def test_other_dates_or_the_setting_settle_the_order():
    assert parsed(["01/02/2024", "13/02/2024"])[0] == datetime(2024, 2, 1)
    assert parsed(["01/02/2024", "02/13/2024"])[0] == datetime(2024, 1, 2)
    assert parsed(["01/02/2024"], "month-first") == [datetime(2024, 1, 2)]
    assert parsed(["01-02-03"], "year-first") == [datetime(2001, 2, 3)]


@pytest.mark.parametrize(
    ("cells", "order", "message"),
    [
        (["01/02/2024", "03/03/2024", "1/2/2024"], None, r"rows 2, 4: .*ambiguous.*'01/02/2024'.*date_order"),
        (["24-03-15"], None, "row 2: .*ambiguous"),
        (["13/02/2024", "02/13/2024"], None, "rows 2, 3: "),
        (["13/02/2024"], "month-first", "row 2: not a month-first date"),
        (["2024-02-30", "March", "3", "2 March", "1/2", "2024-01-01 99:99"], None, "rows 2, 3, 4, 5, 6, 7: not a date"),
    ],
)
def test_doubtful_dates_are_refused(cells, order, message):
    with pytest.raises(InputError, match=message):
        parsed(cells, order)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.dates(date(1970, 1, 1), date(2060, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m-%d-%y", "%y-%m-%d", "%d.%m.%y", "%d %b %Y", "%Y%m%d"]),
)
def test_a_column_is_read_right_or_called_ambiguous(days, spelling):
    try:
        assert [moment.date() for moment in parsed([day.strftime(spelling) for day in days])] == days
    except InputError as error:
        assert "ambiguous" in str(error)
