"""Functions that agents may call. An agent gets those that its file lists under `tools`."""

from datetime import date, timedelta
from typing import Annotated

from pydantic import Field

from towpath import tool

SATURDAY = 5


@tool(effect="read")
def add_working_days(start: date, days: Annotated[int, Field(ge=0, le=365)]) -> str:
    """Find the date that is a number of working days after another. Public holidays count as working days.

    Args:
        start: The day to count from.
        days: How many working days to add.
    """
    while days:
        start += timedelta(days=1)
        if start.weekday() < SATURDAY:
            days -= 1
    return start.isoformat()
