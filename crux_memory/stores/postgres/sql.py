"""The tables, and the statements that read and write them.

A restore takes the database back in time, while running processes still hold versions from the lost writes. Two
things keep those from being mistaken for new ones. Versions come from the server's clock, which a restore does not
set back, so none is used twice. And every write leaves its last version in a table, so we can ask whether a cursor
belongs to the history that the database now has.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from crux_memory.stores.protocol import Partition
from crux_memory.support.hashing import digest

Rows = list[tuple[Any, ...]]


class Statement(NamedTuple):
    query: str
    values: Mapping[str, Any] | None = None


#: Append only. Every key starts with `space`, a hash of the memory and the namespace, by which tables can be sharded;
#: `part` is a hash of the block and the kind. The names themselves can be too long for an index.
#: Only version 0.1.0, which may share the database, draws on `crux_epochs`.
MIGRATIONS = (
    """
    CREATE SEQUENCE crux_epochs;
    CREATE TABLE crux_partitions (
        space bytea, part bytea, memory text NOT NULL, namespace text NOT NULL, block text NOT NULL, kind text NOT NULL,
        size bigint NOT NULL, head bigint NOT NULL, floor bigint NOT NULL,
        PRIMARY KEY (space, part)) WITH (fillfactor = 50);
    CREATE TABLE crux_records (
        space bytea, part bytea, version bigint,
        key text COLLATE "C" NOT NULL, sort bytea NOT NULL, body bytea NOT NULL, terms bytea NOT NULL,
        vectors bytea NOT NULL,
        PRIMARY KEY (space, part, version), UNIQUE (space, part, key));
    CREATE INDEX ON crux_records (space, part, sort);
    CREATE TABLE crux_removals (
        space bytea, part bytea, version bigint, removed bigint, PRIMARY KEY (space, part, version, removed));
    -- The planner's statistics would keep samples of these after they are forgotten.
    ALTER TABLE crux_partitions ALTER namespace SET STATISTICS 0;
    ALTER TABLE crux_records ALTER key SET STATISTICS 0, ALTER sort SET STATISTICS 0, ALTER body SET STATISTICS 0,
        ALTER terms SET STATISTICS 0, ALTER vectors SET STATISTICS 0;
    """,
)

TABLES = ("crux_records", "crux_removals", "crux_partitions")

#: Statistics say little about one user's rows, and a planner that expects few reads them all for each look-up.
#: With these, a query's ORDER BY decides its index. They last for one transaction, which suits a shared pooler.
SETTINGS = """SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('lock_timeout', '60s', true)"""

_FIELDS = "key, sort, body, terms, vectors, version"  # in the order that `Record` takes them
_HERE = "space = %(space)s AND part = %(part)s"
_EACH_KEY = "FROM unnest(%(keys)b::text[]) wanted"


def _look_up(fields: str, column: str, value: str) -> str:
    """Select the record whose `column` has this value, through that column's index.

    The test is a range of one value, since the planner ignores an ORDER BY on a column that is tested with `=`.
    """
    return f"""SELECT {fields} FROM crux_records
        WHERE {_HERE} AND {column} BETWEEN {value} AND {value} ORDER BY {column} LIMIT 1"""


def _page_after(version: str) -> str:
    return f"SELECT {_FIELDS} FROM crux_records WHERE {_HERE} AND version > {version} ORDER BY version LIMIT %(page)s"


# Reading

HEAD = f"SELECT head FROM crux_partitions WHERE {_HERE}"
GET = _look_up(_FIELDS, "key", "%(key)s")
GET_MANY = f"SELECT found.* {_EACH_KEY}, LATERAL ({_look_up(_FIELDS, 'key', 'wanted')}) found"
PAGE = _page_after("%(after)s")
SCAN = f"""SELECT {_FIELDS} FROM crux_records WHERE {_HERE} AND sort >= %(low)s AND sort < %(high)s
    ORDER BY sort {{direction}} LIMIT %(limit)s OFFSET %(offset)s"""

_SUMMARIES = "SELECT memory, namespace, block, kind, size, head FROM crux_partitions"
PARTITIONS_OF_NAMESPACE = f"{_SUMMARIES} WHERE space = %(space)s"
PARTITIONS_OF_MEMORY = f"{_SUMMARIES} WHERE memory = coalesce(%(memory)s, memory)"

#: The version of each key, and the head under the key NULL.
VERSIONS = f"""SELECT wanted, ({_look_up("version", "key", "wanted")}) {_EACH_KEY} UNION ALL SELECT NULL, ({HEAD})"""

# Whether the write that ended at the cursor happened in this database. If it put records, the last one has that
# version, and either is still there or is listed as removed. If it put none, it listed removals under that version.
_CURSOR_WAS_WRITTEN = f"""(
    ({_look_up("version", "version", "%(cursor)s")}) IS NOT NULL
    OR EXISTS (SELECT FROM crux_removals WHERE {_HERE} AND version >= %(cursor)s AND %(cursor)s IN (version, removed))
)"""

#: Whether that write happened, and whether it is so old that its traces may have been pruned or dropped.
WAS_WRITTEN = f"SELECT {_CURSOR_WAS_WRITTEN}, %(cursor)s <= floor FROM crux_partitions WHERE {_HERE}"

#: One statement, so one snapshot. Each row ends with an array, which is NULL for a record of the first page. In one
#: more row it holds the partition's head, its size, 1 if the cursor can be continued from, and the removed versions.
CHANGES = f"""
    WITH state AS (
        SELECT head, size, %(cursor)s BETWEEN floor AND head AND {_CURSOR_WAS_WRITTEN} AS is_known
        FROM crux_partitions WHERE {_HERE})
    SELECT NULL, NULL, NULL, NULL, NULL, NULL::bigint, ARRAY[head, size, is_known::int] || ARRAY(
        SELECT removed FROM crux_removals WHERE {_HERE} AND version > %(cursor)s AND removed > 0 AND is_known)
    FROM state
    UNION ALL
    SELECT *, NULL FROM ({_page_after("(SELECT CASE WHEN is_known THEN %(cursor)s ELSE 0 END FROM state)")}) page"""

# Writing

# Microseconds since 1970, times 1,024 to leave room for a batch of versions in each. It fits a bigint until 2255.
_CLOCK = "((extract(epoch FROM clock_timestamp()) * 1000000)::bigint * 1024)"
#: The most records in one write of a partition.
BATCH = 1000

CREATE_PARTITION = f"""
    INSERT INTO crux_partitions
    SELECT %(space)s, %(part)s, %(memory)s, %(namespace)s, %(block)s, %(kind)s, 0, start, start
    FROM (SELECT {_CLOCK} AS start WHERE NOT EXISTS ({HEAD})) new"""

#: Remove the records under some keys, and move the head far enough for their replacements. Returns the new head.
REMOVE = f"""
    WITH next AS (
        -- If the clock is behind, versions must still rise. A random step makes a repeat after a restore unlikely.
        SELECT CASE WHEN clock > head THEN clock ELSE head + (random() * 1e6)::bigint END + %(count)s AS version
        FROM crux_partitions, (SELECT {_CLOCK} AS clock) now WHERE {_HERE}),
    gone AS (
        DELETE FROM crux_records WHERE ctid = ANY(ARRAY(SELECT ({_look_up("ctid", "key", "wanted")}) {_EACH_KEY}))
        -- A ctid is unique only within one shard, so the space is checked too. IS TRUE stops the planner from using
        -- that check to read the whole space through an index.
        AND (space = %(space)s) IS TRUE
        RETURNING version),
    noted AS (
        INSERT INTO crux_removals
        SELECT %(space)s, %(part)s, next.version, gone.version FROM next, gone
        UNION ALL
        -- A write that neither puts nor removes anything would leave no trace, so it lists the removal of version 0.
        SELECT %(space)s, %(part)s, next.version, 0 FROM next WHERE %(puts)s = 0 AND NOT EXISTS (SELECT FROM gone))
    UPDATE crux_partitions SET head = (SELECT version FROM next), size = size + %(puts)s - (SELECT count(*) FROM gone)
    WHERE {_HERE} RETURNING head"""

#: Follows `REMOVE`. The last record gets the head as its version.
INSERT = f"""
    INSERT INTO crux_records SELECT %(space)s, %(part)s, ({HEAD}) - %(puts)s + number, key, sort, body, terms, vectors
    FROM unnest(%(key)b::text[], %(sort)b::bytea[], %(body)b::bytea[], %(terms)b::bytea[], %(vectors)b::bytea[])
    WITH ORDINALITY AS new (key, sort, body, terms, vectors, number)"""

#: Delete the removals that are older than the latest `kept`. A cursor below the new floor has to restart.
PRUNE = f"""
    WITH pruned AS (
        DELETE FROM crux_removals WHERE {_HERE} AND version < (
            SELECT version FROM crux_removals WHERE {_HERE} ORDER BY version DESC OFFSET %(kept)s - 1 LIMIT 1)
        RETURNING version)
    UPDATE crux_partitions SET floor = greatest(floor, (SELECT max(version) FROM pruned)) WHERE {_HERE}"""

DROP = [f"DELETE FROM {table} WHERE space = %(space)s" for table in TABLES]
VACUUM = f"VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) {', '.join(TABLES)}"


def address(partition: Partition, **more: Any) -> dict[str, Any]:
    """The values that name a partition in a statement, with any others that it takes."""
    space = digest(partition.memory, partition.namespace)
    return {"space": space, "part": digest(partition.block, partition.kind), **more}
