"""Logs of events and order lines: what is an event, who is left out, and titles."""

from datetime import UTC, datetime

import pandas as pd
import pytest

from gpucf.data.interactions import INCREMENT
from gpucf.data.meaning import COUNTS, RATINGS
from gpucf.errors import InvalidInput
from gpucf.files import ReadOptions, as_ratings, read_ratings

DAY = datetime(2024, 1, 31, tzinfo=UTC)


def events(found):
    return [(row.user, row.item, row.value, row.event) for row in found.ratings.rows()]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("user,item,event\na,x, view\na,x,view\na,x,Buy", None),
        ("type,user,item,price\nview,a,x,3\nview,a,x,3\nBuy,a,x,3", None),
        ("user,item,action,quantity\na,x,view,\na,x,view,\na,x,Buy,1", None),
        ("user,item,type,mobile\na,x,view,true\na,x,view,false\na,x,Buy,true", None),
        ("view,a,x\nview,a,x\nBuy,a,x", "event,user,item"),
    ],
)
def test_every_named_event_is_kept(read, text, columns):
    found = read(text, columns=columns)
    assert events(found) == [("a", "x", 1, "view"), ("a", "x", 1, "view"), ("a", "x", 1, "Buy")]
    assert (found.ratings.meaning, found.duplicates) == (COUNTS, 0)
    assert {"read 3 events by 1 user of 1 item", "events: 2 'view', 1 'Buy'"} < set(
        found.describe()
    )


@pytest.mark.parametrize(
    "text",
    [
        "user,item,timestamp\n" + "a,x,1706659200\n" * 2,
        "user,item,seen_at\n" + "a,x,1706659200000\n" * 2,
        "user,item,day\n" + "a,x,2024-01-31\n" * 2,
        "a,x,20240131\n" * 2,
    ],
)
def test_timed_rows_with_no_value_are_increments(read, text):
    ratings = read(text).ratings
    assert list(ratings.rows()) == [("a", "x", 1, DAY, INCREMENT)] * 2
    assert (ratings.meaning, ratings.valueless) == (COUNTS, True)


@pytest.mark.parametrize(
    ("name", "options", "role", "event"),
    [
        ("qty", {}, "quantity", "purchase"),
        ("Units", {}, "quantity", "purchase"),
        ("n", {"columns": "user,item,quantity,timestamp"}, "quantity", "purchase"),
        ("qty", {"keep_duplicates": True}, "quantity", INCREMENT),
        ("amount", {}, "amount", INCREMENT),
    ],
)
def test_timed_quantities_are_purchases(read, name, options, role, event):
    found = read(f"user,item,{name},date\n" + "a,x,-2,2024-01-31\n" * 2, **options)
    assert list(found.ratings.rows()) == [("a", "x", -2, DAY, event)] * 2
    assert (found.ratings.meaning, found.has_rating) == (COUNTS, True)
    assert list(found.columns) == ["user", "item", role, "timestamp"]
    assert f"  {role}: '-2'" in found.describe()


@pytest.mark.parametrize(
    "header", ["user,item,seen,-", "user,item,clicked,date", "user,item,is_liked,date"]
)
def test_true_or_false_is_the_value_alone_or_by_its_name(read, header):
    text = f"{header}\na,x,true,2024-01-31\na,y,False,2024-01-31\n"
    found = read(text.replace(",-", "").replace(",2024-01-31", "") if "-" in header else text)
    assert events(found) == [("a", "x", 1, None), ("a", "y", 0, None)]
    assert found.ratings.meaning == RATINGS


@pytest.mark.parametrize("ids", ["user,item", "who,what"])
@pytest.mark.parametrize(
    ("name", "cell", "event"), [("date", "2024-01-31", INCREMENT), ("event", "view", "view")]
)
def test_a_flag_does_not_turn_a_log_into_ratings(read, ids, name, cell, event):
    found = read(f"{ids},is_mobile,{name}\na,x,true,{cell}\na,x,false,{cell}\n")
    assert events(found) == [("a", "x", 1, event)] * 2
    assert "not used: 'is_mobile'" in found.describe()


@pytest.mark.parametrize(
    ("names", "cell"),
    [("good,date", "2024-01-31"), ("is_mobile,town", "Ely"), ("disliked,town", "Ely")],
)
def test_true_or_false_that_may_be_the_value_is_a_question(read, names, cell):
    with pytest.raises(InvalidInput, match=r"could be one: use it with .*rating=3"):
        read(f"user,item,{names}\na,x,true,{cell}\na,y,false,{cell}\n")


def test_quantities_without_times_add_up(read):
    found = read("user,item,quantity\na,x,5\nb,x,1\na,x,-2\nb,x,-1\na,y,1")
    assert events(found) == [("a", "x", 3, None), ("b", "x", 0, None), ("a", "y", 1, None)]
    assert "2 duplicates added to an earlier row of the same pair" in found.describe()


def test_totals_replace_each_other(read):
    found = read("user,item,plays,date\na,x,9,2024-01-31\na,x,5,2024-01-01")
    assert list(found.ratings.rows()) == [("a", "x", 9, DAY, None)]


def test_a_release_date_does_not_make_events(read):
    assert read("user,item,release_date\na,x,1999-01-31").ratings.times is None


def test_likes_are_values_only_if_there_is_nothing_else(read):
    text = "user,item,event\n" + "a,x,like\n" * 300 + "a,y,dislike\n"
    assert events(read(text)) == [("a", "x", 1, None), ("a", "y", -1, None)]
    assert read(text).ratings.meaning == RATINGS
    assert read(text + "a,z,view").ratings.events == ["like", "dislike", "view"]
    assert read(text, keep_duplicates=True).ratings.events == ["like", "dislike"]


def test_events_may_be_the_items(rows):
    assert rows("user,event,rating\na,gig,4") == [("a", "gig", 4)]


def test_bad_event_names(read):
    with pytest.raises(InvalidInput, match="line 3: event is empty"):
        read("user,item,event\na,x,view\na,x,\n")
    with pytest.raises(InvalidInput, match=r"over 1,000 kinds of event.*user=1,item=2$"):
        read("user,item,event\n" + "".join(f"a,x,e{number}\n" for number in range(1001)))


@pytest.mark.parametrize("header", ["quantity", "plays", "rating"])
def test_keeping_duplicates_merges_nothing(rows, header):
    found = rows(f"user,item,{header}\na,x,1\na,x,2", keep_duplicates=True)
    assert found == [("a", "x", 1), ("a", "x", 2)]


@pytest.mark.parametrize(("name", "cell"), [("event", "view"), ("qty", 1), ("date", "2024-01-31")])
def test_guests_are_left_out_of_a_log_where_they_are_a_minority(read, name, cell):
    text = f"user,item,{name}\na,x,{cell}\n\n ,y,{cell}\nb,x,{cell}\n"
    found = read(text)
    assert (found.ratings.items, found.guests, found.skipped) == (["x"], 1, 0)
    assert "1 row with no user left out" in found.describe()
    with pytest.raises(InvalidInput, match="line 4: user id is empty"):
        read(text + f",z,{cell}\n")


def test_guests_in_a_table():
    orders = pd.DataFrame({"customer_id": [7, None, 8], "sku": "x", "quantity": 1})
    assert as_ratings(orders).users == ["7", "8"]


def test_an_id_that_may_stand_for_none_is_noted(read):
    assert "'NA' is read as one user" in "".join(read("user,item,qty\nNA,x,1\na,x,1").describe())


def test_an_item_gets_its_commonest_valid_title(read):
    rows = [
        "a,x,damaged",
        *["a,x,Tea", "b,x, Tea ", "b,x,"] * 2,
        *[",x,lost"] * 5,
        "a,y," + "y" * 2001,
    ]
    found = read("user,sku,Description,quantity\n" + "".join(f"{row},1\n" for row in rows))
    assert (found.titles, found.columns["title"]) == ({"x": "Tea"}, "'Description'")


@pytest.mark.parametrize(
    ("text", "columns", "titles"),
    [
        ("user,movie_id,movie,rating\na,1,Up,4", None, {"1": "Up"}),
        ("user,asin,title,product_title\na,1,Good,Up\nb,1,Bad,Up", None, {"1": "Up"}),
        ("user,asin,title,rating\na,1,Good,5\nb,1,Bad,1", None, {}),
        ("user,asin,title,text\na,1,Good,I liked it", None, {}),
        ("user_id,name,item_id\n1,Ann,7\n2,Bob,7", None, {}),
        ("user,title,rating\na,Up,4", None, {}),
        ("a,1,Up,4", "user,item,title,rating", {"1": "Up"}),
    ],
)
def test_only_the_items_own_title_is_taken(read, text, columns, titles):
    assert read(text, columns=columns).titles == titles


def test_rows_can_be_described_like_a_table():
    rows = ((item, "ann", "31/01/24") for item in "xy")
    found = as_ratings(rows, ReadOptions("item,user,timestamp", date_format="%d/%m/%y"))
    assert list(found.rows()) == [("ann", item, 1, DAY, INCREMENT) for item in "xy"]


def test_public_logs_load_with_no_options(real_data):
    orders = read_ratings(real_data / "online-retail/online-retail.csv.gz")
    assert (len(orders.ratings), len(orders.ratings.users), orders.guests) == (
        406_829,
        4372,
        135_080,
    )
    assert (orders.titles["22423"], len(orders.titles)) == ("REGENCY CAKESTAND 3 TIER", 3684)
    log = read_ratings(real_data / "deskdrop/users_interactions.csv.gz").ratings
    assert (len(log), len(log.users), len(log.items), len(log.events)) == (72_312, 1895, 2987, 5)
