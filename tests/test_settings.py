import pytest

from gpucf import InvalidInput, Settings
from gpucf.settings import merge


def test_changes_merge_by_key_and_none_restores_a_default():
    first = Settings().updated({"predict": {"k": 5}, "predict.method": "user", "scale": [1, 5]})
    second = first.updated({"predict.k": None, "recommend.k": "7", "scale": None})
    assert first.chosen() == {"predict": {"k": 5, "method": "user"}, "scale": [1, 5]}
    assert second.chosen() == {"predict": {"method": "user"}, "recommend": {"k": 7}}


def test_the_defaults_are_the_same_when_spelled_out():
    assert Settings.of(**Settings().model_dump(mode="json")) == Settings()


def test_a_file_comes_before_keywords(tmp_path):
    (tmp_path / "s.json").write_text('{"predict": {"k": 5, "damping": 1}}')
    merged = merge(Settings(), tmp_path / "s.json", {"predict": {"k": 6}})
    assert (merged.predict.k, merged.predict.damping) == (6, 1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"predikt": {"k": 3}}, "unknown key 'predikt'"),
        ({"predict.kk": None}, "unknown key 'predict.kk'"),
        ({"predict.k": 0}, "predict.k: .* greater than or equal to 1"),
        ({"recommend.k": 10_001}, "recommend.k: "),
        ({"predict": 3}, "predict: "),
        ({"similar_users.shrink": float("nan")}, "finite"),
        ({"predict.method": "magic"}, "'baseline'"),
        ({"scale": (5, 1)}, r"scale: expected \(lowest, highest\)"),
    ],
)
def test_bad_settings_are_named(changes, cause):
    with pytest.raises(InvalidInput, match=cause):
        Settings().updated(changes)
