"""Other products' conversations, as messages for `import_messages`."""

from mnemolog.formats.foreign.conversations import chatgpt, claude_code, codex, langgraph, openhands

READERS = (langgraph.READER, chatgpt.READER, openhands.READER, codex.READER, claude_code.READER)
