"""Which column is what, what its values mean, and wide tables."""

import pytest

from gpucf.data.meaning import COUNTS, RATINGS, Meaning
from gpucf.errors import InvalidInput
from gpucf.files import ReadOptions, read_items, read_ratings

WIDE = """\
,Batman,X-Men,Star Wars,Notebook,Titanic
Alice,5,4.5,5,2,1
Bob,4.5,4,,2,2
Carol,2,3,1,5,0
"""
TITLES = ["Batman", "X-Men", "Star Wars", "Notebook", "Titanic"]
CELLS = {"Alice": [5, 4.5, 5, 2, 1], "Bob": [4.5, 4, None, 2, 2], "Carol": [2, 3, 1, 5, 0]}
WIDE_ROWS = [
    (user, title, value)
    for user, values in CELLS.items()
    for title, value in zip(TITLES, values, strict=True)
    if value is not None
]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("userId,movieId,rating\n1,2,3", None),
        ("User-ID;ISBN;Book-Rating\n1;2;3", None),
        ("SCORE,movie_id,USER ID\n3,2,1", None),
        ("user_id:token\titem_id:token\trating:float\n1\t2\t3", None),
        (",title,customer_id,price,product_id,Rating (1-5)\n0,Up,1,9,2,3", None),
        ("user,song,listen_count\n1,2,3", None),
        ("kunde,artikel,note\n1,2,9\n1,2,3", None),
        ("name,movie,stars\n1,2,3", None),
        ("1,2,1700000000,3", None),
        ("1,2,3,1700000000,fine", None),
        ("2,1,x,3", "item,user,-,rating"),
        ("2,1,x,3", ["item", "user", "", "rating"]),
        ("3,2,1", "3,2,1"),
        ("a,b,c\n3,2,1", "rating,item,user"),
        ("a,b,c\n3,2,1", "c, B, a"),
        ("user,item,c\n2,1,3", "user=item,item=user,rating=3"),
    ],
)
def test_columns_are_found(rows, text, columns):
    assert rows(text, columns=columns) == [("1", "2", 3)]


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("movieId,title,genres\n1,Up,Fun\n2,Go,Sad", None, "--columns"),
        ("movieId,imdbId,tmdbId\n1,2,3\n4,5,6", None, "--columns"),
        ("id,name,price\n1,tea,3\n2,jam,4", None, "--columns"),
        ("userId,gender,age\n1,F,30\n2,M,40", None, "--columns"),
        ("1::Up::Fun\n2::Go::Sad", None, "--columns"),
        ("".join(f"{user}::F::1::10::48067\n" for user in range(30)), None, "--columns"),
        ("ann\nbob\n", None, "--columns"),
        ('{"a": ["x"], "b": 1}', None, "user id must be text"),
        ("0 1 2 3\n1 4 5\n2 1 2 3 4 5\n3 7\n4 1 2\n", None, "one user and one item to a line"),
        ("user,item,price\n1,2,3", None, "--columns user=1,item=2,rating=3"),
        ("user,item,rating,Rating\n1,2,3,4", None, "could be the rating"),
        ("rating,item,user\n3,2,1", "user,item,rating", "write pairs"),
        ("user,item,plays,clicks\n1,2,3,4", None, "rating=3 or --columns user=1,item=2,rating=4"),
        ("user,item,average_rating\n1,2,3", None, "no column is named as a rating"),
        ("user,item,event,stars\n1,2,view,4", None, "count the events with .*event=3"),
        ("1,2,3,4\n1,3,3,5", None, "--columns user,item,rating"),
        ("1,7,101\n2,7,102\n3,8,101\n4,8,103", None, "--columns -,user,item"),
        ("1,2,5,like\n1,3,1,dislike", None, "--columns"),
        ("1,2,4101,4\n1,3,4100,5", None, "--columns user,item,-,rating"),
        ("7,4.5,101\n7,3.5,102", None, "--columns"),
        ("1,2,3", "user,rating", "which column is the item"),
        ("1,2,3", "user,item,item", "twice"),
        ("1,2", "user,item,rating", "lists 3 columns"),
        ("a,b\n1,2", "a,z", "names 'z'"),
        ("a,b\n1,2", "who=a,item=b", "not 'who'"),
    ],
)
def test_doubt_is_an_error_even_when_skipping_rows(read, text, columns, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(text, columns=columns, skip_bad_rows=True)


@pytest.mark.parametrize("text", ["1,2\n1,3\n1,2", "user,item\n1,2\nuser,item\n1,3\n1,2"])
def test_bare_pairs_each_get_the_value_one(read, text):
    found = read(text)
    assert list(found.ratings) == [("1", "3", 1), ("1", "2", 1)]
    assert (found.has_rating, found.duplicates) == (False, 1)
    assert (found.ratings.valueless, found.ratings.events) == (True, [])


@pytest.mark.parametrize(
    ("text", "columns", "meaning"),
    [
        ("user,item,stars\n1,2,3", None, RATINGS),
        ("user,item,my_vote\n1,2,3", None, RATINGS),
        ("user,item,feedback_type\n1,2,like\n1,3,Dislike", None, RATINGS),
        ("user,item,plays\n1,2,true\n1,3,false", None, RATINGS),
        ("who,what,action\n1,2,like\n1,3,dislike", None, RATINGS),
        ("1,2,true\n1,3,false", None, RATINGS),
        ("user,item,listen_count\n1,2,3", None, COUNTS),
        ("user,item,Qty\n1,2,3", None, COUNTS),
        ("user,item\n1,2", None, COUNTS),
        ("user,item,value\n1,2,3", None, Meaning()),
        ("kunde,artikel,note\n1,2,3\n1,3,3", None, Meaning()),
        ("1,2,3", None, Meaning()),
        ("1,2,3", "user,item,rating", Meaning()),
        ("1,2,3", "user,item,value", Meaning()),
        ("1,2,3", "user,item,stars", RATINGS),
        ("1,2,3", "user,item,count", COUNTS),
        ("a,b,plays\n1,2,3", "user=a,item=b,rating=plays", COUNTS),
        ("a,b,score\n1,2,3", "user,item,rating", RATINGS),
        ("a,b,score\n1,2,3", "user=a,item=b,quantity=score", COUNTS),
    ],
)
def test_the_column_declares_the_meaning(read, text, columns, meaning):
    assert read(text, columns=columns).ratings.meaning == meaning


@pytest.mark.parametrize(
    ("first", "chosen"),
    [
        ("rating", "user_rating"),
        ("quantity", "rating"),
        ("vote", "overall"),
        ("amount", "quantity"),
        ("avg_score", "score"),
        ("ratings_count", "plays"),
        ("helpful_vote", "review_score"),
    ],
)
def test_the_users_own_value_is_chosen(rows, first, chosen):
    assert rows(f"user,item,{first},{chosen}\n1,2,9,3") == [("1", "2", 3)]


def test_header_names_that_are_also_roles_are_found_by_name(rows):
    assert rows("plays,item,user\n3,2,1", columns="user,item,plays") == [("1", "2", 3)]
    assert rows("rating,title,user\n3,2,1", columns="user,title,rating") == [("1", "2", 3)]


def test_whether_there_is_a_header_can_be_said(rows):
    assert rows("kunde,ware\nann,tea\nann,jam", header=True) == [
        ("ann", "tea", 1),
        ("ann", "jam", 1),
    ]
    assert rows("user,item\nann,tea", header=False) == [("user", "item", 1), ("ann", "tea", 1)]
    assert rows("0,1,2\n1,2,3.5", header=False) == [("0", "1", 2), ("1", "2", 3.5)]


def test_unknown_words_above_ids_with_digits_are_a_header(read):
    assert read("kunde,ware\nk1,w1\nk1,w2\nk2,w1").ratings.users == ["k1", "k2"]


def test_ids_that_start_at_zero_are_no_header(rows):
    assert len(rows("0,1,2\n0,2,3\n1,0,4\n2,0,1\n2,2,5")) == 5


def test_describe(read):
    text = "Shop\nuserId;sku;stars;date;note\n1;a;4;120;\n1;a;5;1;\n2;a;x;1;\n2;b;1;1;\n"
    assert read(text, skip_bad_rows=True).describe() == [
        "format: text separated by semicolons, with a header",
        "columns: user = 'userId', item = 'sku', rating = 'stars', timestamp = 'date'",
        "  user: '1', '2'",
        "  item: 'a', 'b'",
        "  rating: '4', '5', 'x', ...",
        "  timestamp: '120', '1'",
        "1 title row passed over",
        "not used: 'note'",
        "read 2 ratings by 2 users of 2 items",
        "times: 1970-01-01 00:00 to 1970-01-01 00:02 UTC",
        "1 duplicate dropped, keeping the latest by timestamp",
        "1 bad row skipped:",
        "  line 5: rating 'x' is not a number",
    ]


WIDE_FORMS = {
    "plain": WIDE,
    "named corner": "User" + WIDE,
    "title": "Film night,,,,,\n,,,,,\n" + WIDE + ",,,,,\n",
    "title of two cells": "Exported,today\nName" + WIDE,
    "semicolons": "\ufeff" + WIDE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "tabs": WIDE.replace(",", "\t"),
    "spelled blank": WIDE.replace(",,", ", N/A ,"),
    "empty column": WIDE.replace("\n", ",\n"),
    "totals": WIDE.replace("\n", ",9\n").replace("c,9", "c,Average") + "Total,9,9,9,9,9,9\n",
}


@pytest.mark.parametrize("form", WIDE_FORMS)
def test_a_wide_table_needs_its_flag(rows, form):
    assert rows(WIDE_FORMS[form], wide=True) == WIDE_ROWS
    with pytest.raises(InvalidInput, match="--wide"):
        rows(WIDE_FORMS[form], skip_bad_rows=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("user,Up,Go\n1,5,4\n2,3,", [("1", "Up", 5), ("1", "Go", 4), ("2", "Up", 3)]),
        ("user,10,20\n1,5,4\n2,3,", [("1", "10", 5), ("1", "20", 4), ("2", "10", 3)]),
        (",10,20\n1,5,4\n2,3", [("1", "10", 5), ("1", "20", 4), ("2", "10", 3)]),
        ("user,Book,Pen\na,5,4", [("a", "Book", 5), ("a", "Pen", 4)]),
        (",Up\na,5\nb,4", [("a", "Up", 5), ("b", "Up", 4)]),
    ],
)
def test_small_wide_tables(rows, text, expected):
    assert rows(text, wide=True) == expected
    with pytest.raises(InvalidInput, match="--wide"):
        rows(text)


def test_skipping_in_a_wide_table_leaves_out_only_the_bad_cell(read):
    found = read(WIDE.replace("4,,", "4,good,"), wide=True, skip_bad_rows=True)
    assert (list(found.ratings), found.skipped) == (WIDE_ROWS, 1)


def test_the_header_tells_which_way_a_wide_table_runs(rows):
    assert rows("Movie,a,b\nUp,5,\nGo,,4", wide=True) == [("a", "Up", 5), ("b", "Go", 4)]
    assert rows("Up,Go,User\n5,,a\n,4,b", wide=True) == [("a", "Up", 5), ("b", "Go", 4)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            WIDE.replace("4,,", "4,good,"),
            "line 3: rating 'good' is not a number, under 'Star Wars'",
        ),
        (WIDE.replace("X-Men", "Batman"), "columns 2 and 3 are both named 'Batman'"),
        (WIDE.replace("X-Men", ""), "above column 3 is empty"),
        ("user,item,rating\n1,2,3", "drop --wide"),
        ("1,2,3\n1,3,3\n1,4,3\n1,5,3", "drop --wide"),
    ],
)
def test_bad_wide_tables(read, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(text, wide=True)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("ml-latest-small-2016/ratings.csv", (100_004, 671, 9_066)),
        ("movietweetings-100K/ratings.dat", (100_000, 16_554, 10_506)),
        ("lastfm-2k/user_artists.dat", (92_834, 1_892, 17_632)),
    ],
)
def test_public_ratings_load_with_no_options(real_data, name, counts):
    ratings = read_ratings(real_data / name).ratings
    assert (len(ratings), len(ratings.users), len(ratings.items)) == counts


def test_other_public_files_are_not_ratings(real_data):
    catalogues = {
        "ml-latest-small-2016/movies.csv": 9_125,
        "movietweetings-100K/movies.dat": 10_506,
    }
    for name in [*catalogues, "gowalla/train.txt", "gowalla/valid.txt", "gowalla/test.txt"]:
        with pytest.raises(InvalidInput):
            read_ratings(real_data / name, ReadOptions(skip_bad_rows=True))
    assert {name: len(read_items(real_data / name)) for name in catalogues} == catalogues
