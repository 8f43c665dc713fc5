"""One added run is checked for its owner, as those of an import are."""

import pytest

import mnemolog


@pytest.mark.parametrize("user", [None, "ada"])
def test_a_run_that_names_another_user_is_refused_unless_told_otherwise(store, user):
    runs = store.memory(project="support", **({"user": user} if user else {})).runs
    with pytest.raises(mnemolog.Invalid, match="names user 'bob'"):
        runs.add("chat", [], metadata={"user_id": "bob"})
    with pytest.raises(mnemolog.Invalid, match="names user 'bob'"):
        runs.add("chat", [], metadata={"asker": "bob"}, user_field="asker")
    assert runs.list() == []
    runs.add("chat", [], metadata={"user_id": "bob"}, user_field="none")
    store.memory(project="support", user="bob").runs.add("own", [], metadata={"user_id": "bob"})
    assert [run.name for run in runs.list()] == ["chat"]
