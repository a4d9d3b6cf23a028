import pytest

from tests.delivery.drill import drill


@pytest.mark.heavy
@pytest.mark.timeout(480)
def test_the_short_drill_breaks_no_promise(tmp_path):
    report = drill(tmp_path, requests=3000, kills=3)
    assert not any(report["broken"].values()), report
