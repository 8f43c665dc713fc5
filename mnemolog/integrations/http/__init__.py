"""Record and replay an agent's model calls without rewriting it: `OpenAI(http_client=recording_client())`."""

try:
    from mnemolog.integrations.http.clients import async_recording_client, recording_client
    from mnemolog.integrations.http.transports import AsyncRecordingTransport, RecordingTransport
except ModuleNotFoundError as error:
    if error.name != "httpx2":
        raise
    raise ModuleNotFoundError(
        "Recording HTTP needs httpx2. In a clone of Mnemolog, run: pip install '.[http]'", name="httpx2"
    ) from error

__all__ = ["AsyncRecordingTransport", "RecordingTransport", "async_recording_client", "recording_client"]
