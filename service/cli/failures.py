"""One line in place of a traceback, for a failure that the user can mend."""


def explain(error: Exception) -> str | None:
    """None for a bug, whose traceback is wanted."""
    import httpx
    from pydantic import ValidationError
    from pydantic_settings import SettingsError

    from whytree.core.errors import WhytreeError
    from whytree.service.errors import Problem
    from whytree.service.failures import DATABASE_FAILURES

    if isinstance(error, Problem | WhytreeError | OSError | SettingsError):
        return str(error)
    if isinstance(error, ValidationError) and error.title == "Settings":
        first = error.errors()[0]
        name = "__".join(map(str, first["loc"])).upper()
        return f"WHYTREE_{name}: {first['msg'].removeprefix('Value error, ')}"
    if isinstance(error, DATABASE_FAILURES):
        return f"The database cannot be used: {getattr(error, 'orig', error)}"
    if isinstance(error, httpx.TransportError):
        return f"No answer from {error.request.url.netloc.decode()} ({error}). Check WHYTREE_URL."
    return None
