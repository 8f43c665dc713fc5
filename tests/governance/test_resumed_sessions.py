"""An erasure that resumes takes nothing that a held session gained after the request."""

import pytest


@pytest.mark.parametrize("selector", [{"user": "ben"}, {"user": "ben", "session": "s1"}])
def test_a_record_that_a_session_gained_outlives_the_resumed_erasure(store, selector):
    chat = store.memory(tenant="acme", user="ben").session("s1")
    chat.append("user", "I dispute invoice 88")
    hold = store.hold(tenant="acme", user="ben", reason="case 4")
    store.erase(tenant="acme", **selector)
    later = chat.remember("Wants replies in Portuguese")

    store.release(hold.id)
    assert chat.messages() == []
    assert store.memory(tenant="acme", user="ben").get(later.id).text == "Wants replies in Portuguese"
