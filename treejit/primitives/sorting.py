"""A stable sort of int64 keys that carries an item along with each."""

from treejit.primitives.keys import LARGEST, MISSING, Columns
from treejit.runtime import Buffer, Bytes, Ints, Struct, entry, kernel
from treejit.runtime.intrinsics import bit_length, greater, lesser

SMALL_BUCKET = 12  # One up to this size is left to the insertion sort.
MOST_BITS = 12


class Sorter(Struct):
    """Fill `keys` and `items`, call `sort`, and read them back."""

    keys: Buffer[Ints]
    items: Buffer[Ints]
    spare: Buffer[Ints]
    counts: Buffer[Ints]
    pending: Buffer[Ints]

    @kernel
    def sort(self, length: int) -> None:
        """Deal the keys into buckets of equal width, again within each large bucket, then finish by insertion."""
        keys = self.keys.span()
        items = self.items.span()
        if length > SMALL_BUCKET:
            pending = self.pending.resize(length)  # (start, stop) of large buckets, which cannot overlap.
            pending[0] = 0
            pending[1] = length
            top = 2
            while top:
                top -= 2
                start = pending[top]
                stop = pending[top + 1]
                ends = self.fill_buckets(keys[start:stop], items[start:stop])
                previous = 0
                for bucket in range(len(ends)):
                    if ends[bucket] - previous > SMALL_BUCKET:
                        pending[top] = start + previous
                        pending[top + 1] = start + ends[bucket]
                        top += 2
                    previous = ends[bucket]
        for i in range(1, length):
            key = keys[i]
            if keys[i - 1] > key:
                item = items[i]
                j = i
                while j and keys[j - 1] > key:
                    keys[j] = keys[j - 1]
                    items[j] = items[j - 1]
                    j -= 1
                keys[j] = key
                items[j] = item

    @kernel
    def fill_buckets(self, keys: Ints, items: Ints) -> Ints:
        """One counting pass. Returns where each bucket ends, or nothing if no bucket needs another pass."""
        length = len(keys)
        low = LARGEST
        high = MISSING
        for i in range(length):
            low = lesser(low, keys[i])
            high = greater(high, keys[i])
        if low == high:
            return keys[:0]
        span_bits = bit_length((high >> 1) - (low >> 1)) + 1  # Halved so that it cannot overflow.
        shift = greater(span_bits - lesser(bit_length(length) + 1, MOST_BITS), 0)
        base = low >> shift
        ends = self.counts.resize((high >> shift) - base + 1)
        spare = self.spare.resize(2 * length)
        for bucket in range(len(ends)):
            ends[bucket] = 0
        for i in range(length):
            ends[(keys[i] >> shift) - base] += 1
            spare[2 * i] = keys[i]
            spare[2 * i + 1] = items[i]
        total = 0
        fullest = 0
        for bucket in range(len(ends)):
            count = ends[bucket]
            ends[bucket] = total
            total += count
            fullest = greater(fullest, count)
        for i in range(length):
            key = spare[2 * i]
            bucket = (key >> shift) - base
            place = ends[bucket]
            ends[bucket] = place + 1
            keys[place] = key
            items[place] = spare[2 * i + 1]
        if shift and fullest > SMALL_BUCKET:
            return ends
        return ends[:0]


@entry
def break_ties(sorter: Sorter, columns: Columns, column: int, order: Ints, is_first: Bytes) -> int:
    """Sort each run of `order` by a column. `is_first` marks where runs start. Returns how many rows still tie."""
    start = 0
    n_tied = 0
    for stop in range(1, len(order) + 1):
        if stop < len(order) and not is_first[stop]:
            continue
        if stop - start > 1:
            keys = sorter.keys.resize(stop - start)
            rows = sorter.items.resize(stop - start)
            for i in range(len(rows)):
                rows[i] = order[start + i]
            columns.gather(column, rows, keys)
            sorter.sort(len(rows))
            order[start] = rows[0]
            for i in range(1, len(rows)):
                order[start + i] = rows[i]
                is_first[start + i] = keys[i] != keys[i - 1]
                n_tied += keys[i] == keys[i - 1]
        start = stop
    return n_tied
