import pytest

from whytree.core.data.nested import flatten
from whytree.core.errors import DataError


def test_nested_objects_become_dotted_names_in_order():
    row = {"id": 1, "applicant": {"age": 30, "home": {"zip": None}, "car": {}}, "tags": [{"a": 1}]}
    assert list(flatten(row).items()) == [
        ("id", 1),
        ("applicant.age", 30),
        ("applicant.home.zip", None),
        ("tags", [{"a": 1}]),
    ]


@pytest.mark.parametrize(
    "row",
    [
        {"a": {"b": {"c": 1}}, "a.b.c": 1},
        {"a.b.c": None, "a": {"b": {"c": 2}}},
        {"a": {"b.c": 1}, "a.b": {"c": 2}},
    ],
)
def test_two_spellings_of_one_name_are_refused(row):
    with pytest.raises(DataError, match=r"'a\.b\.c' twice") as refusal:
        flatten(row)
    assert (refusal.value.code, refusal.value.feature) == ("duplicate_column", "a.b.c")


def test_endless_nesting_is_refused():
    row = {}
    row["a"] = row
    with pytest.raises(DataError, match="nested too deep"):
        flatten(row)


def test_a_long_name_is_not_repeated_for_every_member():
    with pytest.raises(DataError, match="its name is too long"):
        flatten({"a" * 10**6: dict.fromkeys(map(str, range(10**5)))})
