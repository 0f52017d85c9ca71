"""Compare our ONNX graph with the `transformers` model, token by token.

    python benchmarks/backbone_agreement.py PHOTO... [--weights REPO_OR_DIR]

It needs torch and transformers, which cosegd does not. Exit status 1 if a float32 token's cosine
is under 0.999.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel

from cosegd.models.backbone.cache import prepare
from cosegd.models.backbone.tokens import PATCH, forward, grid_for
from cosegd.models.weights import SMALL, obtain

MEAN, SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(axis=-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--weights", default=SMALL)
    arguments = parser.parse_args()
    folder = obtain(arguments.weights).tensors.parent
    model = AutoModel.from_pretrained(folder, attn_implementation="eager").eval()
    least = 1.0
    for photo in arguments.photos:
        image = Image.open(photo).convert("RGB")
        rows, columns = grid_for((image.height, image.width), 784)
        rgb = np.asarray(image.resize((columns * PATCH, rows * PATCH)))
        pixels = torch.tensor((rgb / 255 - MEAN) / SPREAD).float().permute(2, 0, 1)[None]
        with torch.no_grad():
            theirs = model(pixels, output_attentions=True)
        patches = theirs.last_hidden_state[0, -rows * columns :].numpy().reshape(rows, columns, -1)
        attention = theirs.attentions[-1][0, :, 0, -rows * columns :].numpy()
        for name in ("float32", "int8"):
            ours = forward(prepare(arguments.weights, name).graph, rgb)
            agreement = cosines(ours.patches, patches)
            print(
                f"{photo.name} {name}: tokens least {agreement.min():.5f}, "
                f"mean {agreement.mean():.5f}; attention "
                f"{cosines(ours.attention.ravel(), attention.ravel()):.5f}"
            )
            least = least if name == "int8" else min(least, agreement.min())
    sys.exit(int(least < 0.999))


if __name__ == "__main__":
    main()
