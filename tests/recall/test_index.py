from crux_memory import episodes
from crux_memory.recall.index import cache

log = episodes()


def test_only_a_removal_of_its_own_rows_makes_an_index_link_its_turns_anew(compose, store):
    ann = compose(log).scope(user="ann")
    ann.capture([{"role": "user", "content": "Tea?"}, {"role": "assistant", "content": "Green tea"}])
    log.recall(ann, "tea")
    (index,) = [slot.index for slot in cache._indexes.of(store)._slots.values()]
    links, last = index.conversation, int(index.version[-1])

    index.remove([last + 1, last + 2])
    assert index.conversation is links and index.count == 2

    index.remove([last, last + 1])
    assert index.conversation is not links and index.count == 1
