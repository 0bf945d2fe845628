"""The exceptions: one for each status of the C API, and one for tracing."""


class Error(Exception):
    """The base of attnc's exceptions."""


class CompileError(Error):
    """The source is wrong, or cannot be built for the target."""


class ArtifactError(Error):
    """The artifact is damaged, or of a newer format."""


class ArgumentError(Error):
    """An argument is missing, unknown or does not fit the kernel."""


class TraceError(ArgumentError):
    """A Python mask, bias or score function does something that cannot be traced."""


class DeviceError(Error):
    """There is no suitable GPU, or the driver reported a failure."""
