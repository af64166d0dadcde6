"""The reference that `doctor` ships with is what its command builds."""

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from scoring.feeds.check import OPEN_DATA
from tests.parts import open_data


@pytest.mark.integration
@pytest.mark.slow
def test_the_bundled_reference_is_rebuilt_from_the_open_data(tmp_path):
    demos = [str(open_data(name)) for name in ("eicu-demo", "mimic-iii-demo")]
    result = CliRunner().invoke(main, ["train", "inputs", *demos, "--out", str(tmp_path)])
    assert result.exit_code == 0, result.output
    assert (tmp_path / OPEN_DATA.name).read_text() == OPEN_DATA.read_text()
