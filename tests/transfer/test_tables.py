from datetime import UTC, datetime

import pytest

from crux_memory import InvalidInput, episodes

TABLE = 'Date,Speaker,Message,Title\n{at},Åsa,"Rye, or\nspelt?",Bread\n\n,,,\n{at},BOT:,"Say ""rye""",Bread\n'


@pytest.mark.parametrize(
    ("separator", "encoding", "above", "at"),
    [
        (",", "utf-8", "", "2025-03-25 15:00"),
        (";", "utf-8-sig", "sep=;\n", "25.03.2025 15:00"),
        ("\t", "utf-16", "My chats\n\n", "3/25/25 3:00 PM"),
        ("|", "utf-8", "", "25 Mar 2025 15:00:00"),
    ],
)
def test_a_table_is_the_same_however_it_was_saved(app, save, separator, encoding, above, at):
    ann = app.scope(user="ann", timezone="Europe/Oslo")
    text = above + TABLE.format(at=at).replace(",", separator).replace(f"Rye{separator}", "Rye,")
    file = save(text.replace("\n", "\r\n"), encoding=encoding)
    assert [ann.import_file(file).added for _ in range(2)] == [2, 0]
    entries = episodes().list(ann)[::-1]
    wanted = [("user", "Åsa", "Rye, or\nspelt?"), ("assistant", None, 'Say "rye"')]
    assert [(entry.role, entry.name, entry.content) for entry in entries] == wanted
    assert entries[0].at == datetime(2025, 3, 25, 14, tzinfo=UTC) and ann.threads.list()[0].title == "Bread"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("user,Hi,03/04/2025", "day or its month"),
        ("user,Rye, or spelt,2025-03-04", "more cells"),
        ('user,"Hi,2025-03-04', "quotation mark"),
        (",Hi,2025-03-04", "no role"),
    ],
)
def test_a_row_in_doubt_is_named_and_nothing_is_written(ann, save, said, row, cause):
    with pytest.raises(InvalidInput, match=f"line 3.*{cause}"):
        ann.import_file(save(f"role,content,at\nuser,Fine,\n{row}\n"))
    assert not said()


def test_a_long_cell_is_read_and_other_columns_are_named(ann, save, said):
    result = ann.import_file(save("role,content,mood\nuser," + "x" * 200_000 + ",glad"))
    assert len(said()[0]) == 200_000 and "'mood'" in result.warnings[0]


@pytest.mark.parametrize("dates", [("2025-01-05", "2025-02-05"), ("", "")])
def test_row_numbers_do_not_make_two_messages_one(app, save, dates):
    ann = app.scope(user="ann")
    for question, date in zip(("Rye?", "Spelt?"), dates, strict=True):
        file = save(f"id,role,text,date\n1,user,{question},{date}\n2,assistant,Yes,{date}\n")
        assert [ann.import_file(file).added for _ in range(2)] == [2, 0]


def test_a_table_imported_again_in_another_zone_adds_nothing(app, save):
    file = save("role,text,date\nuser,Yes,2025-01-05 10:00\nuser,Yes,2025-01-05 10:00\n")
    assert [app.scope(user="ann", timezone=zone).import_file(file).added for zone in ("UTC", "Asia/Tokyo")] == [2, 0]


def test_a_row_that_ends_before_its_message_is_named(app, save):
    result = app.scope(user="ann").import_file(save("role,date,text\nuser,2025-01-05,Rye\nuser,2025-01-05,\nuser,20"))
    assert (result.added, result.skipped) == (1, {"system prompts or empty messages": 1, "unread messages": 1})
    assert result.warnings[0].endswith("line 4: the row ends before its message")


@pytest.mark.parametrize(("header", "missing"), [("role;date;words", "content or text"), ("who,date,text", "role or")])
def test_a_header_that_lacks_a_column_is_told_which(app, save, header, missing):
    with pytest.raises(InvalidInput, match=f"no column called {missing}"):
        app.scope(user="ann").import_file(save(f"{header}\na,b,c\n"))


def test_json_fields_that_are_not_read_are_named(app, save):
    result = app.scope(user="ann").import_file(save('{"role": "user", "content": "Rye", "sent_at": "2020-01-05"}'))
    assert result.warnings[0].endswith("the field 'sent_at' is not read; rename it to 'at'")
