from tithe.masking import mask


class TitheError(Exception):
    """A failure whose message tells the user the cause, so it is shown without a traceback.

    Secrets in the message are masked.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*(mask(each) if isinstance(each, str) else each for each in args))
