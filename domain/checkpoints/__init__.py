"""How a LangGraph thread is stored in a session. Nothing here needs LangGraph, so any process can read a thread.

Content and structure are kept apart. Each chat message, list element and field is a *part*: one message of the
session, in plain JSON, which is found, screened, erased and expired like any other. A checkpoint only names parts. So
losing a part costs a thread that one value, and nothing has to be rewritten.
"""
