"""The back ends that `--backend` can put behind the `store` fixture, and the tests that only make sense embedded."""

import secrets
from contextlib import ExitStack, contextmanager

import pytest

import mnemolog
from mnemolog.engine.twins import twin

BACKENDS = ("embedded", "http", "postgres")

# A folder, a file or a test, by its path under tests/, with the reason. One test can also wear the mark itself.
_INTERNALS = "It uses the handle's own parts."
_MODEL = "It passes model=, and a function can't be sent."
_KEY = "It counts events, and the client's idempotency key is one more."
_SERVES = "It starts a server of its own."
_INTERLEAVED = "It steps into an import half way, and the client sends the whole first."
_TANDEM = "Tandem folders are imported where the store is."
_TOKENS = "The server records only so many refusals of unknown tokens."
NOT_OVER_HTTP = {
    "console": _SERVES,
    "protocols": _SERVES,
    "forming": _MODEL,
    "audit/test_audit_tables.py::test_events_holds_each_position_once_and_querying_appends_nothing": _KEY,
    "governance/test_erasing.py::test_the_receipt_is_signed_and_found_by_its_reference": _KEY,
    "governance/test_grants.py::test_unknown_expired_and_revoked_tokens_get_one_answer": _TOKENS,
    "governance/test_retention.py::test_batches_are_bounded_and_a_later_pass_reads_only_what_is_new": _KEY,
    "imports/test_importing.py::test_an_import_interrupted_again_and_again_resumes": _INTERLEAVED,
    "imports/test_importing.py::test_two_imports_of_one_file_at_once_store_it_once": _INTERLEAVED,
    "log/test_verification.py::test_verify_names_the_event_whose_name_was_tampered_with": _KEY,
    "log/test_versions.py::test_an_unknown_event_type_stops_every_projector_loudly": _KEY,
    "reports/test_reports.py::test_a_receipt_names_the_content_that_was_shown_and_no_other": _INTERNALS,
    "reports/test_reports.py::test_a_tokens_purposes_withhold_content_too": _INTERNALS,
    "reports/test_reports.py::test_every_report_needs_the_right_and_stays_within_its_tenant_and_clearance": _INTERNALS,
    "reports/test_reports.py::test_integrity_appends_nothing_and_keeps_another_tenants_fault_from_a_token": _INTERNALS,
    "seals/test_evidence.py::test_a_refusal_writes_no_file_and_no_seal": _INTERNALS,
    "seals/test_evidence.py::test_a_token_gets_only_the_bodies_that_it_may_read": _INTERNALS,
    "seals/test_tampering.py::test_case_28_only_a_kept_seal_shows_a_dropped_or_rewritten_tail": _KEY,
    "tandem/test_tandem.py::test_a_bad_folder_names_the_file_and_imports_nothing": _TANDEM,
    "tandem/test_tandem.py::test_a_damaged_archive_or_one_that_leads_outside_is_refused": _TANDEM,
    "tandem/test_tandem.py::test_a_folder_saved_on_windows_reads_the_same": _TANDEM,
    "tandem/test_tandem.py::test_a_recorded_run_goes_out_and_back_whatever_its_names": _TANDEM,
    "tandem/test_tandem.py::test_a_round_trip_keeps_the_run": _TANDEM,
    "tandem/test_tandem.py::test_an_archive_imports_as_its_folder_does": _TANDEM,
    "tandem/test_tandem.py::test_an_import_folds_both_logs_over_the_snapshots_and_takes_each_item_once": _TANDEM,
    "tandem/test_tandem.py::test_no_lease_token_and_no_file_outside_the_folder_is_imported": _TANDEM,
    "views/test_status.py::test_status_shows_writes_as_lag_until_a_query_catches_up": _KEY,
    "artifacts/test_artifacts.py::test_a_dead_writers_file_goes_and_a_live_ones_stays": "It looks at a put half done.",
    "context/test_context_history.py::test_a_summary_replaces_what_it_covers_until_that_is_taken_back": _INTERNALS,
    "context/test_context_history.py::test_a_summary_made_between_a_call_and_its_result_loses_neither": _MODEL,
    "context/test_context_memory.py::test_what_is_gathered_survives_json": _INTERNALS,
    "contracts/test_contract_triggers.py::test_retention_finishes_a_reset_that_was_cut_short": "It fakes a crash.",
    "documents/test_document_chunks.py::test_the_same_text_again_writes_nothing": "The client's key is an event.",
    "episodes/test_episode_recording.py::test_a_model_classifies_and_a_retry_stores_nothing_more": _MODEL,
    "facts/test_changing_facts.py::test_commands_and_views_agree_and_the_known_past_never_changes": _INTERNALS,
    "patterns/test_pattern_learning.py::test_a_model_rewords_once_and_sees_no_value": _MODEL,
    "patterns/test_pattern_pruning.py::test_pruned_episodes_count_until_their_user_is_erased": "Jobs are local.",
    "refinements/test_refinement_trials.py::test_after_a_rejection_only_another_wording_can_be_tried": _MODEL,
}
_FILE = "It opens log.sqlite itself."
_PROCESS = "Another process opens the folder as a plain store."
NOT_ON_POSTGRES = {
    "api/test_docstrings.py::test_the_library_explains_each_parameter_and_no_other": "This back end replaces `open`.",
    "artifacts/test_artifacts.py::test_a_dead_writers_file_goes_and_a_live_ones_stays": _PROCESS,
    "audit/test_audit_segments.py::test_a_reader_process_and_a_writer_both_carry_on": _PROCESS,
    "governance/test_erasing_interrupted.py::test_a_long_reader_makes_it_say_that_it_is_not_finished": _FILE,
    "governance/test_erasing_interrupted.py::test_a_mistyped_name_is_not_given_an_open_erasures_receipt": _FILE,
    "governance/test_erasing_public_data.py::test_a_user_leaves_no_byte_in_a_busy_store": _PROCESS,
    "governance/test_grants.py::test_revoking_in_another_process_ends_descendants_at_their_next_call": _PROCESS,
    "log/test_commits.py::test_writes_wait_for_the_disk_even_after_a_receipt_that_did_not": _FILE,
    "log/test_versions.py::test_a_lost_log_is_not_hidden_by_a_fresh_one": _FILE,
    "log/test_versions.py::test_old_schemas_are_upcast_on_every_read_and_keep_their_hash": _FILE,
    "storage/test_backup_and_restore.py::test_a_later_erasure_is_applied_again[store's path]": _FILE,
    "storage/test_backup_and_restore.py::test_a_restore_that_is_killed_leaves_nothing_that_opens": _PROCESS,
    "storage/test_backup_and_restore.py::test_the_commands_back_up_and_restore": _FILE,
    "storage/test_log_transfer.py::test_the_commands_export_and_import": "The import asks the exported folder.",
    "markers": _FILE,
    "storage/test_upkeep_jobs.py::test_a_job_that_someone_else_is_doing_is_skipped": "It takes a file's lock.",
    "storage/test_upkeep_jobs.py::test_two_processes_maintain_one_store": _PROCESS,
    "protocols/test_mcp_transports.py::test_stdio_under_a_token_and_as_the_owner_of_a_new_store": _PROCESS,
    "protocols/test_mcp_transports.py::test_stdout_holds_only_protocol_and_a_signal_ends_the_grant": _PROCESS,
    "releases/test_surface.py": "It reads the signature of `open`, which this back end wraps.",
    "reports/test_reports.py::test_a_body_that_came_back_fails_the_proof": _FILE,
    "reports/test_reports.py::test_completeness_finds_what_is_overdue_unsealed_or_missing": _FILE,
    "reports/test_reports.py::test_integrity_appends_nothing_and_keeps_another_tenants_fault_from_a_token": _FILE,
    "runs/test_airline_runs.py::test_every_run_replays_in_a_new_process_with_no_live_call": _PROCESS,
    "runs/test_resume.py::test_another_process_approves_and_is_named": _PROCESS,
    "seals/test_sealing.py::test_a_lost_key_is_replaced_and_said_to_be": "A node never replaces the key of all nodes.",
    "seals/test_tampering.py::test_case_28_only_a_kept_seal_shows_a_dropped_or_rewritten_tail": _FILE,
}
_ON_THE_FILE = {"raw", "unguarded"}  # fixtures that are connections to log.sqlite


class HttpStore(mnemolog.Store):
    """Its handles go through the server. The rest is the operator's, and stays local.

    A grant would add events that the embedded log lacks, and has no `actor=`. So the handles of `memory` get tokens
    that only the tests know, and stay the owner's. Those of `authorize` use real ones.
    """

    def __init__(self, local, url, closing):
        self.__dict__.update(local.__dict__)
        self.local, self.url, self.owners, self._closing = local, url, {}, closing

    def memory(self, **names):
        token = secrets.token_hex()
        self.owners[token] = self.local.memory(**names)
        return self.authorize(token)

    def authorize(self, token, **names):
        from mnemolog import connect

        return self._closing.enter_context(connect(self.url, token, **names))

    amemory = twin(memory)
    aauthorize = twin(authorize)


@contextmanager
def shared_server(folder):
    """One server for all the tests. Gives a function that puts a store behind it for a while."""
    from mnemolog.server.app import create_app
    from mnemolog.server.listener import Server
    from tests.serving import running

    @contextmanager
    def serve(local):
        with ExitStack() as closing:
            store = HttpStore(local, url, closing)
            gateway.store, gateway._callers = local, _callers(local, gateway.limits, store.owners)
            yield store

    with mnemolog.open(folder, embedder=None) as idle:
        app = create_app(idle, rate_limit=0)
        gateway = app._gateway
        with running(Server(app)) as url:
            yield serve


def _callers(store, limits, owners):
    from mnemolog.server.callers import Callers

    class WithOwners(Callers):
        def live_grant(self, token):
            return token if token in owners else super().live_grant(token)

        def transport(self, credentials):
            owner = owners.get(credentials.token)
            return owner.transport if owner else super().transport(credentials)

    return WithOwners(store, limits)


@contextmanager
def as_a_node(folder, postgres):
    """In this process, opening the folder gives a node of a store on PostgreSQL, which is dropped afterwards."""
    import psycopg

    url, plain = postgres.url(), mnemolog.open

    def redirected(path, **options):
        # Some tests look at the blobs' files. Those in tests/postgres cover blobs in the database.
        own = {"node": folder, "blobs": folder / "blobs"}
        return plain(url, **own | options) if str(path) == str(folder) else plain(path, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mnemolog, "open", redirected)
        # Some tests watch when a view moves. Those in tests/postgres cover indexing in the background.
        patch.setattr("mnemolog.engine.node.Node._index", lambda node: None)
        yield
    address, _, schema = url.partition("?schema=")
    with psycopg.connect(address, autocommit=True) as db:
        db.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


def sqlite_of(log):
    """The log itself or, on PostgreSQL, the node's copy of it."""
    return getattr(log, "copy", log)


def runs_on(item, backend):
    test, fixtures = item.nodeid.removeprefix("tests/"), set(item.fixturenames)
    parts = {test, *(test.partition(separator)[0] for separator in ("[", "::", "/"))}
    if backend == "postgres":  # a node has all the parts that the `embedded` mark asks for
        is_excluded = fixtures & _ON_THE_FILE or parts & NOT_ON_POSTGRES.keys()
        return bool(fixtures & {"behind", "vector_store"}) and not is_excluded
    return "behind" in fixtures and not item.get_closest_marker("embedded") and parts.isdisjoint(NOT_OVER_HTTP)
