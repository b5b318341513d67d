"""Input past these limits is refused. docs/concepts.md lists them."""

MAX_ID_LENGTH = 512
MAX_TITLE_LENGTH = 2_000
MAX_TAGS = 200
MAX_BOOST = 1e6  # of one factor, and of an item's product of them. The least is its inverse.
MAX_EVENT_NAMES = 1_000  # in one write, or in the setting `events`
MAX_N = 10_000
MAX_K = 10_000
MAX_EASE_ITEMS = 46_000  # LAPACK indexes their matrix with 32 bits
MAX_BATCH = 1_000_000  # ids, pairs or filter entries in one query
MAX_STOCK_CHANGE = 100_000  # items hidden or shown at once; Redis serves nobody else meanwhile
MAX_BATCH_ENTRIES = 10_000_000  # ids x (offset + n) in one query
MAX_RATING = 1e12  # squares and their sums stay finite in float32
MAX_WORTH = 1e6  # of one event
MAX_NAMESPACE_LENGTH = 100
