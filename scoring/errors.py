"""The errors that users are meant to read."""


class InputError(Exception):
    """A file, setting or model that cannot be used. The message names it and the cause."""


class NoteModelError(Exception):
    """The note model failed or timed out on a note that it should have scored."""


class NoteModelLoadError(InputError, NoteModelError):
    """The note model will not load. That stops a start-up, and leaves a note unscored."""
