"""What our command line shares with an exported package's."""


def top_k(text: str) -> float | str:
    if text == "all":
        return text
    return int(text) if text.isdigit() else float(text)
