"""undive beside other threads, processes and runs of itself."""

import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import undive
from support import python, read
from undive.media.staging import staging
from undive.pipelines.threads import mapped, single_threaded_torch


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def on_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_overlapping_calls_leave_torch_its_threads(three_threads):
    entered, left = threading.Event(), threading.Event()

    def later_call():
        with single_threaded_torch() as threads:
            entered.set()
            left.wait()
            inside = torch.get_num_threads()
        return threads, inside, torch.get_num_threads()

    with ThreadPoolExecutor(1) as pool:
        with single_threaded_torch():
            later = pool.submit(later_call)
            entered.wait()
            bystander = on_a_new_thread(torch.get_num_threads)
            workers = list(mapped(lambda _: torch.get_num_threads(), range(2), 2, 2))
        left.set()
    assert later.result() == (3, 1, 3) and bystander == 3 and workers == [1, 1]
    assert torch.get_num_threads() == on_a_new_thread(torch.get_num_threads) == 3


def test_a_forked_pool_works_after_its_parent():
    script = (
        "import multiprocessing, numpy, torch, undive\n"
        "torch.set_num_threads(2)\n"
        "picture = numpy.random.default_rng(0).integers(256, size=(96, 160, 3), dtype='uint8')\n"
        "first = undive.enhance(picture, device='cpu')\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    second = pool.apply_async(undive.enhance, [picture], {'device': 'cpu'}).get(60)\n"
        "print(abs(first.astype(int) - second).max())"
    )
    assert int(python("-c", script)) <= 1


def test_of_two_runs_on_one_output_the_slower_is_told_that_it_exists(clip, tmp_path):
    output = tmp_path / "out.mp4"
    with pytest.raises(FileExistsError, match="--overwrite"), staging(output, overwrite=False) as part:
        undive.enhance_video(clip, output)
        part.write_text("slower")
    assert len(read(output)) == 20 and list(tmp_path.iterdir()) == [output]


def test_an_input_may_be_renamed_while_its_result_is_written(tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    source.touch()
    output.touch()
    with staging(output, True, source) as part:
        source.rename(tmp_path / "renamed")
        part.write_text("new")
    assert output.read_text() == "new"


def test_a_result_is_written_in_a_folder_with_ordinary_access(tmp_path):
    """On Windows a file keeps the access that it inherits from the folder that it was made in."""
    (ordinary := tmp_path / "ordinary").mkdir()
    with staging(tmp_path / "out", False) as part:
        part.touch()
        assert stat.S_IMODE(os.stat(part.parent).st_mode) == stat.S_IMODE(ordinary.stat().st_mode)
