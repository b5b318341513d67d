import json
import zipfile

import pytest

from gpucf import InvalidInput, Recommender, UnsupportedFormat
from tests.oracle import EXAMPLE, random_ratings


@pytest.mark.parametrize("method", ["user", "item"])
def test_a_loaded_model_answers_like_the_saved_one(tmp_path, method):
    model = Recommender(random_ratings(7, users=80, items=50), recommend={"method": method, "k": 9})
    model.rate("u99", "i1", 4.1)
    model.hide_item("i2")
    model.describe_items([("i3", "Three", ["odd"])])
    model.save(tmp_path / "model.gpucf")
    loaded = Recommender.load(tmp_path / "model.gpucf")
    assert sorted(loaded.ratings()) == sorted(model.ratings())
    assert (loaded.settings, loaded.items(["i3"])) == (model.settings, model.items(["i3"]))
    assert loaded.recommend("u99", 50) == model.recommend("u99", 50)
    assert loaded.recommend("u1").version == 3
    changed = Recommender.load(tmp_path / "model.gpucf", settings={"predict.k": 2}).settings
    assert (changed.predict.k, changed.recommend.k) == (2, 9)


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "model.gpucf"
    with pytest.raises(InvalidInput, match="No such file"):
        Recommender.load(path)
    Recommender(EXAMPLE).save(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InvalidInput, match="not a whole saved gpucf model"):
        Recommender.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": 99}))
    with pytest.raises(UnsupportedFormat, match="format 99"):
        Recommender.load(path)
