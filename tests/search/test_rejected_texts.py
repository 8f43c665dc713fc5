"""One text that the embedder won't take costs only its own vector."""

import pytest

import mnemolog
from tests.fakes import WordEmbedder
from tests.search.helpers import BY_MEANING, say


class PickyEmbedder(WordEmbedder):
    """Rejects any call with a text that holds `word`, as a provider's content filter does."""

    def __init__(self, how="raises"):
        super().__init__()
        self.word, self.how = "poison", how

    def embed(self, texts):
        vectors = super().embed(texts)
        rejected = [bool(self.word) and self.word in text for text in texts]
        if any(rejected) and self.how == "raises":
            raise ValueError("rejected")
        return [[float("nan")] * self.dimensions if bad else v for v, bad in zip(vectors, rejected, strict=True)]


def by_meaning(mem, query):
    return {hit.text for hit in mem.search(query, weights=BY_MEANING) if hit.explanation["meaning"].raw > 0}


@pytest.mark.parametrize("how", ["raises", "gives NaN"])
@pytest.mark.parametrize("synced", [False, True])
def test_the_texts_after_a_rejected_one_get_their_vectors(path, how, synced):
    with mnemolog.open(path, embedder=PickyEmbedder(how)) as store:
        ada, bob = store.memory(user="ada"), store.memory(user="bob")
        say(ada, ["green tea", "poison tea", "black tea"])
        say(bob, ["mint tea"])
        if synced:
            store.sync()
        assert by_meaning(ada, "tea") == {"green tea", "black tea"} and by_meaning(bob, "tea") == {"mint tea"}
        hits = ada.search("tea")
        assert len(hits) == 3 and hits.degraded and "rejected 1 " in hits.warning
        assert not bob.search("tea").degraded and store.status().missing_vectors == 1


def test_a_sync_tries_a_rejected_text_again_and_a_search_does_not(path):
    embedder = PickyEmbedder()
    with mnemolog.open(path, embedder=embedder) as store:
        mem = store.memory(user="ada")
        say(mem, ["poison tea", "black tea"])
        assert by_meaning(mem, "tea") == {"black tea"}
        embedder.word, embedder.seen = None, []
        assert by_meaning(mem, "tea") == {"black tea"} and embedder.seen == ["tea"]
        mem.sync()
        assert by_meaning(mem, "tea") == {"poison tea", "black tea"}
        assert not mem.search("tea").degraded and store.status().missing_vectors == 0


def test_an_erased_text_no_longer_counts_as_rejected(path):
    with mnemolog.open(path, embedder=PickyEmbedder()) as store:
        mem = store.memory(user="ada")
        (poison,) = say(mem, ["poison tea"])
        store.sync()
        assert store.status().missing_vectors == 1
        store.erase(items=[poison.id], reason="asked")
        assert not mem.search("tea").degraded and store.status().missing_vectors == 0
