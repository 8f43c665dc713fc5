"""A PocketFlow whose shared store outlives its process: python pocketflow_memory.py FOLDER [WHAT ADA SAYS]"""

import json
import sys
from collections.abc import MutableMapping

from pocketflow import Flow, Node

import mnemolog


def saving(method):
    """Wrap a method that changes a list or a dict, so that it also saves the value which that is a part of."""

    def call(self, *args, **kwargs):
        result = method(self, *args, **kwargs)
        self.save()
        watch_children(self)
        return self[args[0]] if method is dict.setdefault else result

    return call


LIST_CHANGES = "__delitem__ __iadd__ __imul__ __setitem__ append clear extend insert pop remove reverse sort"
DICT_CHANGES = "__delitem__ __ior__ __setitem__ clear pop popitem setdefault update"
WATCHED = {
    kind: type(kind.__name__, (kind,), {name: saving(getattr(kind, name)) for name in changes.split()})
    for kind, changes in ((list, LIST_CHANGES), (dict, DICT_CHANGES))
}


def watched(value, save):
    """The value, with each of its lists and dicts made to call `save` when it is changed."""
    if isinstance(value, list | dict) and getattr(value, "save", None) is not save:
        value = WATCHED[list if isinstance(value, list) else dict](value)
        value.save = save
        watch_children(value)
    return value


def watch_children(value):
    kind, children = (list, enumerate(value)) if isinstance(value, list) else (dict, value.items())
    for key, child in list(children):
        kind.__setitem__(value, key, watched(child, value.save))


def unwatched(value):
    if isinstance(value, dict):
        return {key: unwatched(child) for key, child in value.items()}
    return [unwatched(child) for child in value] if isinstance(value, list) else value


class SharedStore(MutableMapping):
    """JSON values, each on disk once it is assigned or changed in place."""

    def __init__(self, mem, flow):
        self.entries, self.prefix = mem.entries, ["pocketflow", flow]

    def __getitem__(self, key):
        if (entry := self.entries.get([*self.prefix, key])) is None:
            raise KeyError(key)

        def save():
            """Raises `Conflict` if the key has been given another value since this one was read."""
            nonlocal entry
            entry = self.put(key, value, entry.version)

        value = watched(entry.metadata["value"], save)
        return value

    def __setitem__(self, key, value):
        self.put(key, value, None)

    def setdefault(self, key, default=None):
        super().setdefault(key, default)
        return self[key]

    def put(self, key, value, expected_version):
        # The text is only for search: put() itself refuses a value that isn't JSON.
        text = json.dumps(value, ensure_ascii=False, default=str)
        return self.entries.put([*self.prefix, key], unwatched(value), text=text, expected_version=expected_version)

    def __delitem__(self, key):
        if not self.entries.delete([*self.prefix, key]):
            raise KeyError(key)

    def __iter__(self):
        return (entry.metadata["path"][-1] for entry in self.entries.list(self.prefix))

    def __len__(self):
        return len(self.entries.list(self.prefix))


class Listen(Node):
    def post(self, shared, prep_res, exec_res):
        if said := self.params["said"]:
            shared.setdefault("notes", []).append(said)


class Answer(Node):
    def prep(self, shared):
        return shared.get("notes", [])

    def exec(self, notes):
        """Stands in for a language model."""
        return f"You have told me: {'; '.join(notes) or 'nothing'}"

    def post(self, shared, prep_res, answer):
        shared["answer"] = answer


def main(folder, said=None):
    flow = Flow(start=Listen())
    flow.start_node >> Answer()
    flow.set_params({"said": said})
    with mnemolog.open(folder, embedder=None) as store:
        shared = SharedStore(store.memory(user="ada"), "assistant")
        flow.run(shared)
        print(shared["answer"])


if __name__ == "__main__":
    main(*sys.argv[1:])
