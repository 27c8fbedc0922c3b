"""Makes text that a jailed command has chosen safe to show to a person."""


def printable(text: str) -> str:
    """Spell out each character that could steer a terminal or hide its neighbours."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
