import pytest

from crux_memory import InvalidInput, facts

known = facts("known")


@pytest.fixture
def ann(compose):
    return compose(known).scope(user="ann")


@pytest.mark.parametrize("how", [{"subject": "home"}, {"subject": "home", "alongside": True}, {}])
@pytest.mark.parametrize("names_it", [False, True])
@pytest.mark.parametrize("days", [-1, 1])
def test_a_proposal_foretells_what_approving_does(ann, clock, how, names_it, days):
    paris = known.record(ann, "Lives in Paris", subject="home")
    clock.advance(days=days)
    id = known.propose(ann, "Lives in Berlin", replaces=paris.id if names_it else None, **how).id
    foretold = ann.proposals.get(id)
    fact = ann.proposals.approve(id)
    assert foretold.outdated_by == (paris if fact.replaced_at else None)
    assert foretold.outdates == ((paris,) if known.get(ann, paris.id).replaced_at else ())


@pytest.mark.parametrize("subject", [None, "home"])
@pytest.mark.parametrize("order", [("Paris", "Rome"), ("Rome", "Paris")])
def test_of_two_corrections_of_one_fact_the_later_holds(ann, clock, subject, order):
    berlin, waiting = known.record(ann, "Lives in Berlin", subject=subject), {}
    for city in ("Paris", "Rome"):
        clock.advance(days=1)
        waiting[city] = known.propose(ann, f"Lives in {city}", replaces=berlin.id, alongside=True).id
    first = ann.proposals.approve(waiting[order[0]])
    foretold = ann.proposals.get(waiting[order[1]])
    assert (foretold.outdates, foretold.outdated_by) == (((first,), None) if order[0] == "Paris" else ((), first))
    ann.proposals.approve(foretold.id)
    assert [(fact.content, fact.subject) for fact in known.list(ann)] == [("Lives in Rome", subject)]
    assert known.get(ann, waiting["Paris"]).replaced_at


def test_one_turn_may_split_a_fact_in_two(compose):
    def split(turn):
        return [{"content": f"Has a {pet}", "replaces": turn.related[0].id} for pet in ("cat", "dog")]

    pets = facts("pets", extract=split)
    ann = compose(pets).scope(user="ann")
    pets.record(ann, "Has two pets")
    ann.capture([{"role": "user", "content": "My two pets are a cat and a dog"}])
    for proposal in ann.proposals.list():
        ann.proposals.approve(proposal.id)
    assert {fact.content for fact in pets.list(ann)} == {"Has a cat", "Has a dog"}


@pytest.mark.parametrize("blank", ["   ", "\n\t", "\u3000\u200b"])
def test_a_blank_text_is_refused(ann, blank):
    proposal, fact = known.propose(ann, "Likes tea"), known.record(ann, "Likes jazz")
    for write in (
        lambda: ann.proposals.edit(proposal.id, blank),
        lambda: known.propose(ann, blank),
        lambda: known.record(ann, blank),
        lambda: known.update(ann, fact.id, lambda old: old.replace(content=blank)),
    ):
        with pytest.raises(InvalidInput, match="blank"):
            write()
    assert (ann.proposals.list(), known.list(ann)) == ([proposal], [fact])


def test_a_rejection_covers_every_earlier_wording(ann):
    id = known.propose(ann, "Likes tea").id
    for text in ("Likes green tea", "Likes black tea"):
        ann.proposals.edit(id, text)
    known.propose(ann, "Likes tea")
    ann.proposals.reject(id)
    assert [known.propose(ann, f"likes {kind}tea") for kind in ("", "green ", "black ")] == [None] * 3
    assert not ann.proposals.count()


@pytest.mark.parametrize(("rejected", "again"), [("Likes tea", "likes tea."), ("喜欢茶。", "喜欢茶")])
def test_a_rejected_fact_does_not_return_with_another_ending(compose, rejected, again):
    profile = facts()
    ann = compose(profile).scope(user="ann")
    ann.proposals.reject(profile.propose(ann, rejected).id)
    assert profile.propose(ann, again) is None
