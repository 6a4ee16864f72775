"""What every block must do."""

import contextlib
import itertools
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from crux_memory.blocks import BaseBlock, Block
from crux_memory.errors import NotFound
from crux_memory.model.policy import Policy
from crux_memory.records import codec
from crux_memory.testing.case import Case
from crux_memory.testing.entry_checks import ENTRY_CHECKS
from crux_memory.testing.suite import expect, expect_none, run

SAMPLES = ("The kettle needs descaling", "Bees swarmed in the orchard", "Trains leave from platform nine")

_SECRET = "31415926"
_REDACTING = Policy(redact=lambda text: text.replace(_SECRET, "0"))


def one_user_never_sees_another(case: Case) -> None:
    case.use(case.ann)
    own = {id for id in case.seen(case.ann) if case.ann._workspace.present([id])}
    shown = "".join(case.prompts(case.ben))
    expect((case.seen(case.ben) & own, [sample for sample in case.samples if sample in shown]), (set(), []))
    for tool in case.ben.tools():
        if list(tool.parameters.get("required", ())) == ["query"]:
            case.ann.tools().call(tool.name, {"query": case.samples[0]})
            answer = case.ben.tools().call(tool.name, {"query": case.samples[0]}).text
            expect([id for id in own if id in answer], [])


def racing_captures_lose_no_update(case: Case) -> None:
    """A capture that another gets ahead of must leave what the two leave when one follows the other."""
    opening, first, second = case.samples[:3]

    def in_turn(*texts: str) -> dict[str, list[str]]:
        calm = case.another()
        for text in (opening, *texts):
            calm.say(calm.ann, text)
        return calm.stored(calm.ann)

    try:
        slow_work_succeeds(case)
    except Exception:  # that has a check of its own, and would fail every race as well
        return
    outcomes = [in_turn(first, second), in_turn(second, first)]
    is_repeatable = outcomes[0] == in_turn(first, second)  # a model's words may differ from call to call
    for stored in _races(case):
        for shelf in outcomes[0]:
            found, allowed = stored.get(shelf, []), [outcome.get(shelf, []) for outcome in outcomes]
            if is_repeatable and found not in allowed:
                missing = [entry for entry in allowed[0] if entry not in found]
                unexpected = [entry for entry in found if entry not in allowed[0]]
                raise AssertionError(f"the shelf {shelf!r} has {unexpected!r:.300} in place of {missing!r:.300}")
            for sample in (first, second):
                if all(sample in "".join(entries) for entries in allowed) and sample not in "".join(found):
                    raise AssertionError(f"the shelf {shelf!r} lost {sample!r}")


def _races(case: Case) -> Iterator[dict[str, list[str]]]:
    """What two captures leave when they start together, and when the second gets in at each store call of the first."""
    opening, first, second = case.samples[:3]
    for calls in itertools.count(-1):
        raced = case.another()
        raced.say(raced.ann, opening)
        rival = threading.Thread(target=raced.say, args=(raced.ann, second))
        if calls < 0:
            rival.start()
        else:
            raced.store.rival, raced.store.calls_before_rival = rival, calls
        raced.say(raced.ann, first)
        raced.store.rival = None
        if rival.ident is None:  # the capture makes no more calls than this
            return
        rival.join()
        yield raced.stored(raced.ann)


def slow_work_succeeds(case: Case) -> None:
    case.use(case.ann)
    case.app().flush()


def deleting_a_message_removes_what_was_captured_from_it(case: Case) -> None:
    before = case.seen(case.ann)
    turns = [case.say(case.ann, sample) for sample in case.samples]
    for deleted, turn in enumerate(turns, 1):
        for message in turn:
            with contextlib.suppress(NotFound):  # the block kept nothing of it
                case.ann.delete(message.id)
        left = case.shelves_with_samples(case.ann, first=deleted)
        expect_none(left, "these shelves still have its words, so an entry there lacks it among its sources")
    expect_none(case.seen(case.ann) - before, "these entries can still be read")


def forget_leaves_nothing(case: Case) -> None:
    before = case.seen(case.ann), case.prompts(case.ann)
    case.use(case.ann)
    case.seen(case.ann)
    case.ann.forget()
    expect((case.seen(case.ann), case.prompts(case.ann)), before)


def the_policy_runs_before_storing(case: Case) -> None:
    scope = case.scope("ann", _REDACTING)
    case.use(scope, f" {_SECRET}")
    expect_none(_shelves_with_the_secret(case), "these shelves have text that was not redacted; use shelf.record")


def _shelves_with_the_secret(case: Case) -> list[str]:
    records = ((partition, record) for partition in case.store.partitions() for record in case.store.scan(partition))
    return sorted({partition.kind for partition, record in records if _SECRET.encode() in record.body})


def side_storage_keeps_to_retention(case: Case) -> None:
    if "retention" not in case.block.ignored_settings:
        brief = case.another(retention="1d")
        brief.use(brief.ann)
        brief.now += timedelta(days=2)
        brief.app().sweep()
        left = [name for name in brief.shelves_with_samples(brief.ann) if name != codec.ENTRIES]
        expect_none(left, "these shelves keep users' text past the block's retention")


def an_export_imports_whole_and_through_the_policy(case: Case) -> None:
    case.use(case.ann, f" {_SECRET}")
    with tempfile.TemporaryDirectory() as folder:
        case.ann.export(file := Path(folder, "export.jsonl"))
        for policy in (None, Policy(redact=str)):
            target = case.another()
            eve = target.scope("eve", policy)
            eve.import_file(file)
            expect((target.stored(eve), target.prompts(eve)), (case.stored(case.ann), case.prompts(case.ann)))
        careful = case.another()
        careful.scope("eve", _REDACTING).import_file(file)
        expect_none(_shelves_with_the_secret(careful), "an import put unredacted text on these shelves")


def tools_answer_bad_arguments_with_an_error(case: Case) -> None:
    tools = case.ann.tools()
    for tool in tools:
        expect(tool.parameters["type"], "object")
        expect(tools.call(tool.name, {"no such argument": 1}).failed, True)


_HOOK_CHECKS = (
    one_user_never_sees_another,
    slow_work_succeeds,
    racing_captures_lose_no_update,
    deleting_a_message_removes_what_was_captured_from_it,
    forget_leaves_nothing,
    the_policy_runs_before_storing,
    side_storage_keeps_to_retention,
    an_export_imports_whole_and_through_the_policy,
    tools_answer_bad_arguments_with_an_error,
)
BLOCK_CHECKS = (*ENTRY_CHECKS, *_HOOK_CHECKS)


def check_block(block: BaseBlock, samples: Sequence[str] = SAMPLES) -> None:
    """Raise `AssertionError` unless `block` conforms. `samples` are three or more texts that it accepts."""
    checks = BLOCK_CHECKS if isinstance(block, Block) else _HOOK_CHECKS
    run(checks, lambda: contextlib.nullcontext(Case(block, samples)))
    if type(block).capture is not BaseBlock.capture and not _captures_anything(Case(block, samples)):
        advice = "so its capture was not checked; give samples= that it acts on"
        warnings.warn(f"{block!r} captured nothing from the samples, {advice}", stacklevel=2)


def _captures_anything(case: Case) -> bool:
    for sample in case.samples:
        case.say(case.ann, sample)
    return bool(case.stored(case.ann))
