"""What no marker goes through, with the reason. Add a name only if it can't store what a caller says of a person."""

CALLS = {
    "It only reads, and returns no content to a token: it is the owner's, or shows only governance.": """
        Audit.approvals Audit.beliefs Audit.completeness Audit.connect Audit.erased Audit.export Audit.export_events
        Audit.holds Audit.integrity Audit.person Audit.report Audit.restricted Audit.seen Audit.sql Audit.tables
        Contracts.list Memory.erasures Memory.evidence Memory.governance_receipts Memory.grants Memory.holds
        Memory.policy Reports.erased Reports.integrity Store.erasures Store.evidence Store.governance_receipts
        Store.grants Store.holds Store.nodes Store.policy Store.prove_consistency Store.prove_inclusion
        Store.public_key Store.public_keys Store.seals Store.status Store.to_review Store.verify Store.digest
        verify_evidence
    """,
    "It only reads, through a method that is in the table of reads, or under the same rule as `find`.": """
        Memory.areplay Memory.to_review Reports.report Step.result afollow export_run follow replay_file write_folder
    """,
    "It opens, copies or maintains a store, and takes no text about a person.": """
        Memory.apply_retention Memory.sync Patterns.prune Store.apply_retention Store.authorize Store.backup Store.close
        Store.finish_erasures Store.forget_node Store.maintain Store.memory Store.rebuild Store.register
        Store.rotate_key Store.scheduler Store.seal Store.sync Store.tidy accept_loss connect export_log forming_job
        import_log learning_job migrate open pruning_job restore
    """,
    "It takes no text, or stores nothing.": """
        Memory.close Refinements.approve Run.bind Run.random Run.uuid current_run current_step is_tandem tree_of
    """,
    "It is the same function as the method of `Store`, which is in the table.": """
        Memory.grant Memory.hold Memory.release Memory.revoke
    """,
    "It stores a tenant's configuration.": """
        Contracts.load Contracts.remove Contracts.replace Contracts.set Contracts.trigger Memory.reinstate
        Memory.set_policy Store.reinstate Store.set_policy load_contracts
    """,
    "An erasure's reference and a keep's reason are kept for good, as docs/erasure.md says.": """
        Memory.erase Memory.keep Store.erase Store.keep
    """,
}

# Under each adapter's class, the methods that only read or retract.
ADAPTER_METHODS = {
    "agent_framework.CheckpointStorage": "delete get_latest list_checkpoint_ids list_checkpoints load",
    "agent_framework.HistoryProvider": "get_messages",
    "agno.Db": """
        clear_memories delete_run delete_runs delete_session delete_sessions delete_user_memories delete_user_memory
        get_all_memory_topics get_run get_runs get_sessions get_user_memories get_user_memory get_user_memory_stats
        table_exists
    """,
    "autogen.Memory": "clear close dump_component",
    "claude_agent_sdk.SessionStore": "delete list_session_summaries list_sessions list_subkeys load",
    "crewai.Storage": """
        count delete get_record get_scope_info list_categories list_records list_scopes reset search
    """,
    "langgraph.Saver": """
        adelete_for_runs adelete_thread aget_delta_channel_history alist aprune delete_for_runs delete_thread
        get_delta_channel_history list prune
    """,
    "llama_index.ChatStore": """
        count_messages delete_message delete_messages delete_oldest_messages get_keys get_messages
    """,
    "openai_agents.Session": "clear_session pop_item",
    "pydantic_ai.ConversationStore": "delete_record read_entry read_records",
    "semantic_kernel.Thread": "get_messages",
}

OTHERS = {
    ("adapter", "It is a part of other adapters."): "credential_fields extras first_release tool_pairs",
    ("tool", "It only reads, through `Board.read`."): "blackboard_read",
    ("operation", "It only reads, and stores no query."): """
        client.candidates client.message_retention client.passage client.scope search.passage worker.decision
        worker.dump worker.items worker.load worker.where
    """,
    ("operation", "It is the server's half of a call whose local form is in the table."): """
        client.choose client.cite worker.add worker.add_all worker.append worker.leave worker.open worker.pause
    """,
    ("operation", "It is `Artifacts.put` under an imported run."): "tandem.attach",
    ("event", "It holds a tenant's configuration."): "contracts.set grant.reinstated policy.set",
    ("event", "It is kept for good, as docs/erasure.md says."): "erasure.items_kept erasure.started",
    ("event", "It holds only the name of a model."): "forming.consolidated forming.extracted",
}

PARAMETERS = {
    "It is the id of something that is stored already.": """
        assignment because expected_last hold id items receipt replaces retracts revises sources supersedes
    """,
    "It names a tenant's place, purpose or person. A person's name is a marker of its own.": """
        actor agent issuer project purposes subjects tenant user
    """,
    "It is a function, or says how to read a file.": "encoding format function locate progress user_field",
}

ARGUMENTS = {
    "It selects something whose name gets a marker where it is first written.": """
        Artifacts.put(session) Entries.delete(session) Entries.put(session) Memory.afork(after) Memory.afork(at)
        Memory.arun(parent) Memory.extract(session) Memory.fork(after) Memory.fork(at) Memory.link(source)
        Memory.link(target) Memory.run(parent) Memory.summarize(session) Memory.unlink(source) Memory.unlink(target)
        Runs.approve(name) Runs.cancel(name) Runs.reject(name) Store.hold(run) Store.hold(session) Store.revoke(grant)
        context(board) context(task_type) recall_episodes(task_type) search(where)
    """,
    "It is a model or a file. What comes from it has markers.": """
        Episodes.record(model) Memory.consolidate(model) Memory.extract(model) Memory.summarize(model)
        Patterns.learn(model) Refinements.propose(model) import_documents(path) import_memories(path) import_runs(path)
        read_folder(path)
    """,
    "It is one of a few fixed words.": "step(in_doubt) step(kind)",
}


def _words(lists):
    return {word for words in lists.values() for word in words.split()}


_NAMES = {
    *_words(CALLS),
    *(f"{kind}.{method}" for kind, methods in ADAPTER_METHODS.items() for method in methods.split()),
    *(f"{kind} {name}" for (kind, _), names in OTHERS.items() for name in names.split()),
}


def covers(name):
    """`name` is as the guard reports it, such as `Memory.pin`, `Memory.pin(sources)` or `event policy.set`."""
    parameter = name.partition("(")[2].removesuffix(")")
    return name in _NAMES or parameter in _words(PARAMETERS) or name.removeprefix("tool ") in _words(ARGUMENTS)
