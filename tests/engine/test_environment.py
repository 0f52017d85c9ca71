from importlib import metadata

import cv2
import numpy as np
import onnxruntime

from cosegd.engine.environment import environment


def test_libraries_are_found_whatever_their_wheels_are_called(monkeypatch):
    def only_numpy(name):
        return iter([numpy] if name == "numpy" else [])

    numpy = metadata.distribution("numpy")
    monkeypatch.setattr(metadata.Distribution, "discover", only_numpy)
    versions = environment()["versions"]
    assert versions["opencv"] == cv2.__version__
    assert versions["onnxruntime"] == onnxruntime.__version__
    assert versions["numpy"] == np.__version__
    assert "pillow" not in versions
