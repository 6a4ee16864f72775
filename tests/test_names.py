"""The public names are a promise: removing one needs an upgrade step in the changelog."""

import importlib

import pytest

NAMES = {
    "crux_memory": """
    BaseBlock Block BlockScope Conflict CruxError Declined Deletion EmbeddingError Entry EntryFields Erased Event
    ExtractionError Fact Folded Hit InvalidInput Memory Message NotFound Offer Offered Policy Prompt Proposal ReadOnly
    RecallOptions Results Scope Section Shelf SideShelf StoreError Task Thread ToFold Tool Turn
    episodes export_store facts
    import_store llm_extractor local_embedder memory openai_embedder procedures recent_messages redact_secrets
    reflections task_episodes thread_summary working_state
""",
    "crux_memory.blocks": "BaseBlock Block BlockScope Offer Shelf SideShelf call_back each_item overdue setting twin",
    "crux_memory.stores": """
    Changes ChromaStore Drop Expected InMemoryStore Partition PostgresStore Record SQLiteStore Store Summary
    Write open_store
""",
    "crux_memory.testing": "BLOCK_CHECKS STORE_CHECKS check_block check_store",
}


@pytest.mark.parametrize("name", NAMES)
def test_public_names(name):
    module = importlib.import_module(name)
    assert module.__all__ == NAMES[name].split()
    assert all(hasattr(module, public) for public in module.__all__)
