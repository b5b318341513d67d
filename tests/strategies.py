"""Random sequences of writes, as (method, *arguments)."""

from hypothesis import strategies as st

users = st.sampled_from(["a", "b", "c", "10", "2", "é", "z z"])
items = st.sampled_from(["p", "q", "r", "s", "07", "7"])
rate = st.tuples(st.just("rate"), users, items, st.sampled_from([-2.0, 0.0, 1.0, 2.5, 4.0, 5.0]))
writes = st.lists(
    st.one_of(
        rate,
        rate,
        rate,
        st.tuples(st.just("increment"), users, items, st.sampled_from([1.0, 2.0])),
        st.tuples(st.just("unrate"), users, items),
        st.tuples(st.just("delete_user"), users),
        st.tuples(st.just("delete_item"), items),
    ),
    min_size=5,
    max_size=40,
)
