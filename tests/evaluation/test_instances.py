import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cosegd
from cosegd.errors import CosegdError
from tests.results.stores import Photo, add_run, block

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


def rle(mask):
    encoded = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def scene(random):
    """Three true boxes and a crowd, and ours, which are shifted, missing or inside the crowd."""
    true, ours = np.zeros((2, 40, 80), np.uint8)
    for number, value in enumerate((1, 2, 3, 255)):
        x, (dx, dy) = 20 * number, random.integers(0, 7, 2)
        true[5:30, x : x + 14] = value
        if not number or random.random() < 0.8:
            ours[5 + dy : 30, x + dx : x + 14 + dx // 2] = ours.max() + 1
    return true, ours, sorted(random.random(ours.max()).round(2).tolist(), reverse=True)


@pytest.fixture
def scenes(tmp_path):
    """A store, its truth as pictures and as COCO's JSON, and what pycocotools makes of that."""
    random, classes, found = np.random.default_rng(0), {"bird": {}, "cup": {}}, []
    names = [{"id": 16, "name": "bird"}, {"id": 47, "name": "Cup"}]
    coco = {"info": {}, "images": [], "annotations": [], "categories": names}
    for id in range(1, 21):
        label, category = ("bird", 16) if id <= 10 else ("cup", 47)
        true, ours, scores = scene(random)
        present = id % 7 > 0
        photo = Photo(ours > 0, present=present, instances=ours, scores=scores, data=bytes([id]))
        classes[label][f"{id:02}.jpg"] = photo
        (tmp_path / "instances" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(true).save(tmp_path / f"instances/{label}/{id:02}.png")
        coco["images"].append({"id": id, "file_name": f"{id:02}.jpg", "width": 80, "height": 40})
        about = {"image_id": id, "category_id": category}
        for x, value in zip((0, 20, 40, 60), (1, 2, 3, 255), strict=True):
            polygon = [[x, 5, x + 14, 5, x + 14, 30, x, 30]]
            shape = rle(true == value) if value == 255 else polygon
            annotation = {"segmentation": shape, "iscrowd": int(value == 255), "area": 350}
            coco["annotations"].append({"id": id * 100 + x, **annotation, **about})
        for number, score in enumerate(scores if present else [], 1):
            found.append({"segmentation": rle(ours == number), "score": score, **about})
    add_run(tmp_path / "store", classes)
    (tmp_path / "truth.json").write_text(json.dumps(coco))
    truth = COCO(tmp_path / "truth.json")
    scorer = COCOeval(truth, truth.loadRes(found), "segm")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    return 100 * scorer.stats[:3]


def test_mask_ap_is_that_of_pycocotools(scenes, tmp_path, command):
    store = tmp_path / "store"
    both = [cosegd.evaluate(store, tmp_path / name) for name in ("truth.json", "instances")]
    for scores in both:
        assert [scores[key] for key in ("ap", "ap50", "ap75")] == pytest.approx(scenes, abs=0.01)
    assert 0 < scenes[0] < scenes[1] < 100
    assert both[0]["jaccard"] == both[1]["jaccard"]
    (tmp_path / "instances").rename(tmp_path / "truth")
    done = command("evaluate", store, "--truth", tmp_path / "truth", "--object", "instances")
    assert "mask AP" in done.stdout and f"{both[0]['ap50']:.1f}" in done.stdout


def test_coco_that_does_not_fit_is_named(scenes, tmp_path):
    file, store = tmp_path / "truth.json", tmp_path / "store"
    text = file.read_text()
    file.write_text(text.replace("Cup", "mug"))
    with pytest.raises(CosegdError, match="categories bird, mug, and not cup"):
        cosegd.evaluate(store, file)
    assert cosegd.evaluate(store, file, objects={"cup": "mug"})["ap"] == round(scenes[0], 2)
    for changed, cause in (
        (text[:-9], "cannot be read"),
        (text.replace('"width": 80, ', "", 1), "'width' is missing"),
        (text.replace("[40, 80]", "[80, 40]"), r"01\.jpg in .* is 40x80, and its image 80x40"),
    ):
        file.write_text(changed)
        with pytest.raises(CosegdError, match=cause):
            cosegd.evaluate(store, file)


def test_coco_with_only_boxes_gives_corloc(store, tmp_path):
    coco = {
        "images": [{"id": 1, "file_name": "cat\\a.jpg", "width": 32, "height": 24}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [4, 6, 16, 6]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    (tmp_path / "boxes.json").write_text(json.dumps(coco))
    scores = cosegd.evaluate(store, tmp_path / "boxes.json")
    assert (scores["box_overlap"], scores["images"], "jaccard" in scores) == (50, 1, False)


def test_the_class_mask_says_which_numbered_instances_count(tmp_path):
    left, right, fence = block(0, 8, 8, 24), block(16, 8, 24, 24), block(0, 0, 32, 4)
    add_run(tmp_path / "store", {"cow": {"a.jpg": Photo(left | right)}})
    for folder, values in (("Class", (1, 1, 2)), ("Object", (3, 1, 2))):
        (tmp_path / f"cvat/Segmentation{folder}").mkdir(parents=True)
        picture = np.select([left, right, fence], values).astype(np.uint8)
        Image.fromarray(picture).save(tmp_path / f"cvat/Segmentation{folder}/a.png")
    (tmp_path / "cvat/labelmap.txt").write_text("background:0,0,0::\ncow:9,0,0::\nfence:0,9,0::\n")
    scores = cosegd.evaluate(tmp_path / "store", tmp_path / "cvat")
    assert (scores["jaccard"], scores["ap"]) == (100, 100)
    with pytest.raises(CosegdError, match="nothing says which are of cow"):
        cosegd.evaluate(tmp_path / "store", tmp_path / "cvat/SegmentationObject")
