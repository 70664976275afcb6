import numpy as np
import pytest

import undive
from support import make_clip, reef
from undive import cli


@pytest.fixture(scope="session")
def model():
    return undive.UnDIVE.from_pretrained(device="cpu")


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """One second of the simulated reef, with sound. Never written to."""
    return make_clip(tmp_path_factory.mktemp("clip") / "dive.mp4")


@pytest.fixture
def picture():
    return np.array(reef())


@pytest.fixture
def command(capfd):
    """Run the command line in this process: its exit status, standard output, and lines of standard error."""

    def run(*arguments):
        capfd.readouterr()
        try:
            status = cli.main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, error = capfd.readouterr()
        return status, out, error.splitlines()

    return run
