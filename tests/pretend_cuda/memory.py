"""What the pretend devices hold. An operation's own scratch, such as a sort's, is not seen."""

import weakref

from tests.pretend_cuda.counts import note_held


class Allocator:
    """Like torch's, it keeps what has been freed until it is told to let go."""

    def __init__(self):
        self.allocated = self.reserved = 0
        self._sizes = {}

    def track(self, tensor):
        storage = tensor.untyped_storage()
        if id(storage) not in self._sizes:
            self._sizes[id(storage)] = storage.nbytes()
            weakref.finalize(storage, self._free, id(storage))
            self.allocated += storage.nbytes()
            self.reserved = max(self.reserved, self.allocated)
            note_held(self.allocated)

    def stats(self, *_, **__):
        sizes = {"reserved_bytes": self.reserved, "allocated_bytes": self.allocated}
        return {name: {"all": {"current": size}} for name, size in sizes.items()}

    def empty_cache(self):
        self.reserved = self.allocated

    def _free(self, key):
        self.allocated -= self._sizes.pop(key)


allocator = Allocator()
