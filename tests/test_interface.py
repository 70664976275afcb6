"""Public calls show their options, and refuse any other."""

import ast
import inspect
from dataclasses import fields

import pytest
from PIL import Image

import undive
from support import ROOT, reef
from undive.options import Look, Options

CALLS = [
    undive.enhance,
    undive.enhance_image,
    undive.enhance_video,
    undive.enhance_folder,
    undive.write_lut,
    undive.Stream.__init__,
    undive.UnDIVE.forward,
    undive.UnDIVE.enhance_video,
]
# Each row may import from itself and from the rows below it.
LAYERS = ["__main__ cli app", "tools", "pipelines", "model", "render", "analysis", "nets weights", "media"]
LAYERS += ["options errors metrics tensors __version__"]


@pytest.mark.parametrize("call", CALLS)
def test_options_are_in_the_signature_and_the_help(call):
    parameters = inspect.signature(call).parameters
    assert {option.name for option in fields(Look)} <= parameters.keys()
    assert not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for option in fields(Options):
        if option.name in parameters:
            assert parameters[option.name].default == option.default
            assert parameters[option.name].kind is inspect.Parameter.KEYWORD_ONLY
            assert f"\n  {option.name}: " in call.__doc__


def test_an_option_that_does_not_apply_is_named(tmp_path, command):
    Image.fromarray(reef()).save(photo := tmp_path / "a.jpg")
    with pytest.raises(TypeError, match="codec"):
        undive.enhance_image(photo, codec="prores")
    with pytest.raises(TypeError, match="sequence"):
        undive.enhance_video("dive.mp4", sequence=25)
    with pytest.raises(TypeError, match="revison"):
        undive.UnDIVE.from_pretrained(revison="main")
    status, _, errors = command("enhance", photo, "--codec", "prores")
    assert status == 1 and "--codec does not apply" in errors[0]
    assert list(tmp_path.iterdir()) == [photo]


def test_the_hubs_name_for_the_source_is_understood():
    with pytest.raises(FileNotFoundError, match="absent"):
        undive.UnDIVE.from_pretrained(pretrained_model_name_or_path="./absent")


def test_imports_run_down_the_layout():
    depth, upward = {name: row for row, names in enumerate(LAYERS) for name in names.split()}, []
    for path in (ROOT / "undive").rglob("*.py"):
        parts = path.relative_to(ROOT / "undive").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts) and parts != ("__init__",):
                imported = (node.module or node.names[0].name).split(".")[0]
                if depth[imported] < depth[parts[0]]:
                    upward.append((parts[0], node.module))
    assert upward == [("model", "pipelines.video")]
    assert len(list((ROOT / "undive").glob("*.py"))) <= 10
