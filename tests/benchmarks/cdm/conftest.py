import pytest

import bedside
from tests.support.cdm import write_outputs, write_physionet


@pytest.fixture
def data():
    return write_physionet("mimic")


@pytest.fixture
def replayed(data, exported):
    """The export's row for one patient's given turns."""

    def replay(case, turns, **options):
        return exported(bedside.score("cdm", write_outputs({case: turns}), data=data, **options))[0]

    return replay
