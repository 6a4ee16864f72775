import pytest

from crux_memory.stores import Partition, Record, Write, paging


@pytest.mark.every_store
@pytest.mark.parametrize("descending", [False, True])
def test_records_with_one_sort_key_are_each_read_once(store, descending):
    home, keys = Partition("app", "ann", "block", "side"), ["a1", "b1", "b2", "b3", "c1", "c2", "d1"]
    store.commit([Write(home, {key: Record(key, key[0].encode(), b"") for key in keys})], {})
    for size in (1, 2, 7, 8):
        found = [record.key for page in paging.pages(store, home, size, descending=descending) for record in page]
        assert sorted(found) == keys and found == sorted(found, key=lambda key: key[0], reverse=descending)
