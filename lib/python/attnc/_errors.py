"""The exceptions: one for each status of the C API, and those of tracing and autograd."""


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


class GradientError(Error, RuntimeError):
    """Autograd asks for a derivative that attnc does not have. Torch's own errors of this kind are RuntimeErrors."""


class DeviceError(Error):
    """There is no suitable GPU, or the driver reported a failure."""
